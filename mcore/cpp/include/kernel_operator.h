// Ascend C on mcore. These headers only marshal: every instruction is carried out in Python.
#pragma once
#include <cstdio>
#include <cstring>

// The compiler would expand these in place, where no hook sees their loads and stores.
#define __builtin_memcpy memcpy
#define __builtin_memmove memmove
#define __builtin_memset memset

#include "mcore/bridge.h"
#include "mcore/marks.h"
#include "mcore/intrinsics.h"
#ifdef MCORE_BARE
#include "mcore/bare.h"
#else
#include "mcore/types.h"
#include "mcore/routine_arguments.h"
#include "mcore/api.h"
#include "mcore/macros.h"
#include "mcore/tensors.h"
#include "mcore/pipe.h"
#include "mcore/scalars.h"
#include "mcore/routines.h"
#endif
#include "mcore/entry.h"
#if MCORE_SIMT
#include "mcore/simt_library.h"
#endif
