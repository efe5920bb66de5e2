// The toolkit's shapes, types and tiling data, for host code outside an operator project.
//
// Direct launches keep the tiling code that was written for a project, and fill these themselves.
#pragma once
#ifndef MCORE_HOST
#include <cstdio>
#include <map>
#include <memory>

#include "mcore/host/contexts.h"
#include "mcore/host/securec.h"
#include "mcore/host/tiling_data.h"
#include "mcore/host/tiling_data_bodies.h"
#undef REGISTER_TILING_DATA_CLASS
#define REGISTER_TILING_DATA_CLASS(...)
#endif
