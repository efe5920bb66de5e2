#include "../shift.h"
#include "../../../../shift/shift_tiling_key.h"  // As from four folders down, once installed.
#include "utils/init_global_memory.h"

#if !defined(__DAV_C310__) || FORMAT_MAX != 0xFF
#error The toolkit defines these for a project.
#endif

template <class T, int by, bool isLong>
__global__ __aicore__ void shift(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    Shift<T>(x, y, tiling, by, BONUS);
}
