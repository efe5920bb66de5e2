// The loops of scalars.cpp as SIMT functions, which stride over the grid. simt.py runs both.
#include "kernel_operator.h"

constexpr int THREADS = 1024, BINS = 256;

#define FUNCTION(name) \
    __simt_vf__ inline void name(__gm__ float* x, __gm__ int* index, __gm__ float* y, int64_t share)
#define EACH(i) for (int64_t i = blockIdx.x * share + threadIdx.x; i < (blockIdx.x + 1) * share; i += THREADS)

FUNCTION(Copy) { EACH(i) y[i] = x[i]; }
FUNCTION(Gather) { EACH(i) y[i] = x[index[i]]; }
FUNCTION(Scatter) { EACH(i) y[index[i]] = x[i]; }
FUNCTION(Histogram)
{
    __ubuf__ float counts[BINS];
    if (threadIdx.x < BINS) counts[threadIdx.x] = 0;
    asc_syncthreads();
    EACH(i) asc_atomic_add(counts + index[i] % BINS, 1);
    asc_syncthreads();
    if (threadIdx.x < BINS) y[blockIdx.x * share + threadIdx.x] = counts[threadIdx.x];
}

// `which` is the number that the loop has in scalars.cpp.
__global__ __vector__ void loops(__gm__ float* x, __gm__ int* index, __gm__ float* y, int64_t size, int which)
{
    const int64_t share = size / AscendC::GetBlockNum();
    if (which == 1) asc_vf_call<Copy>(dim3(THREADS), x, index, y, share);
    if (which == 8) asc_vf_call<Gather>(dim3(THREADS), x, index, y, share);
    if (which == 9) asc_vf_call<Scatter>(dim3(THREADS), x, index, y, share);
    if (which == 10) asc_vf_call<Histogram>(dim3(THREADS), x, index, y, share);
}
