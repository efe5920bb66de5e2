"""Torch extensions: C++ glue that takes tensors on the NPU, and calls aclnn or launches kernels."""
