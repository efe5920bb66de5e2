"""The vector unit. Its instructions run on pipe V, on tensors in UB."""
