add_ops_compile_options(OP_NAME Another OPTIONS --cce-auto-sync=on)
add_ops_compile_options(OP_NAME ShiftAgain OPTIONS --cce-auto-sync=off -Werror)
add_modules_sources(OPTYPE shift_again ACLNNTYPE aclnn DEPENDENCIES shift)
