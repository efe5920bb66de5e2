#include "shift.h"

template <class T, int by, bool isLong>
__global__ __aicore__ void shift(GM_ADDR x, GM_ADDR y, GM_ADDR workspace, GM_ADDR tiling)
{
    Shift<T>(x, y, tiling, by, isLong);
}
