"""What a kernel's call passes: tensors, C scalars, parameter records and enumerations."""
