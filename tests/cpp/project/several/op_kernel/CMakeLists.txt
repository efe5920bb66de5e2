npu_op_kernel_sources(kernels OP_TYPE NonZero KERNEL_DIR ./search KERNEL_FILE search_kernel.cpp)
