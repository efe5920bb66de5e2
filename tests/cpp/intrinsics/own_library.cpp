// A source with a library of its own, whose names collide with those of mcore's header.
#include "kernel_operator.h"

extern "C" __global__ __aicore__ void doubled(GM_ADDR x, GM_ADDR y, int count) {
    AscendC::LocalTensor tile{0};
    AscendC::DataCopy(tile, x, 64);
    AscendC::Add(tile, tile, tile, count);
    AscendC::DataCopy(y, tile, 64);
}

int main() {}
