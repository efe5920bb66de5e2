// With --bare, the source brings the library, and mcore gives only what the compiler does.
#pragma once

struct mcore_bare;  // bindings/declarations.py looks for this word.

#include "mcore/api.h"
#include "mcore/macros.h"

// Names of the 950, which libraries mention whatever the chip.
#ifndef __simd_callee__
#define __simd_callee__
#define __simd_vf__
#endif
struct vector_bool {};
struct vector_align {};
struct vector_address {};

// Hints to the compiler's automatic ordering, and to a profiler.
#define __sync_alias__
#define __check_sync_alias__
#define __in_pipe__(...)
#define __out_pipe__(...)
inline void asc_prof_start() {}
inline void asc_prof_stop() {}
namespace bisheng::cce {
inline void metrics_prof_start() {}
inline void metrics_prof_stop() {}
}  // namespace bisheng::cce

// Marks for the chip's sanitizer, around a library's waits for other cores.
inline void __ib_set_stub(int32_t, int32_t, bool) {}
inline void __ib_wait_stub(int32_t, int32_t, bool) {}
inline void __sync_all_stub(int32_t, bool) {}

enum mem_t : int;

// A library leaves this macro to the compiler that says so.
#define __PLUGIN__KERNEL_TASK_TYPE_DEFAULT_DEFINED__
