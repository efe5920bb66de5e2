// What every host source of an operator project sees. It is precompiled.
//
// Sources rely on the parts of the C++ library that the toolkit's headers bring in. opbase's
// helpers are left to their own headers, since some repositories define the same names.
#pragma once
#include <algorithm>
#include <array>
#include <cinttypes>
#include <climits>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <iostream>
#include <limits>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace AscendC {}
using std::map, std::string, std::vector;

#include "mcore/host/securec.h"
#include "mcore/host/platform.h"
#include "mcore/host/graph.h"
#include "mcore/host/tensors.h"
#include "mcore/host/contexts.h"
#include "mcore/host/registry.h"
#include "mcore/host/definition.h"
#include "mcore/host/tiling_data.h"
