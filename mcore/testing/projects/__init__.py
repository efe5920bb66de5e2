"""Testing an operator project: its cases, its reference, and the comparison of the two."""
