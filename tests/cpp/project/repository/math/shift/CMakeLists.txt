set(NEW_CHIPS "ascend950")  # add_kernel_sources(AUTO_SYNC false)
add_kernel_sources(KERNEL_SRC arch35/shift.cpp COMPUTE_UNITS ${NEW_CHIPS} OPTIONS "-DBONUS=1000")
add_modules_sources(OPTYPE shift ACLNNTYPE aclnn_exclude)
