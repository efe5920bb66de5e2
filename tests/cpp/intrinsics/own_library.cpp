// A source with a library of its own, whose names collide with those of mcore's header.
#include "acl/acl.h"
#include "kernel_operator.h"

extern "C" __global__ __aicore__ void doubled(GM_ADDR x, GM_ADDR y, int count) {
    AscendC::LocalTensor tile{0};
    AscendC::DataCopy(tile, x, 64);
    AscendC::Add(tile, tile, tile, count);
    AscendC::DataCopy(y, tile, 64);
}

// Its status is the first word of new GM.
int main() {
    void* fresh;
    int word;
    aclrtMalloc(&fresh, 32, ACL_MEM_MALLOC_HUGE_FIRST);
    aclrtMemcpy(&word, 4, fresh, 4, ACL_MEMCPY_DEVICE_TO_HOST);
    return word;
}
