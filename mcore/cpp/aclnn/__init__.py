"""The aclnn interface that the toolkit generates for an operator, and what it takes."""
