// Ascend C on mcore. These headers only marshal: every instruction is carried out in Python.
#pragma once
#include <cstdio>
#include <cstring>

#include "mcore/bridge.h"
#include "mcore/marks.h"
#include "mcore/types.h"
#include "mcore/api.h"
#include "mcore/macros.h"
#include "mcore/tensors.h"
#include "mcore/pipe.h"
#include "mcore/scalars.h"
#include "mcore/routines.h"
#include "mcore/entry.h"
