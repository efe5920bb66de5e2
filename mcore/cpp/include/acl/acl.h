// The host runtime, AscendCL. host/acl.py is the other end.
#pragma once
#include "acl/acl_rt.h"

inline aclError aclInit(const char*) { return ACL_SUCCESS; }
inline aclError aclFinalize() { return ACL_SUCCESS; }
