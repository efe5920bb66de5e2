// The host's side of the high-level routines: their tiling data, and the tilers.
//
// The tilers are written in Python, and bindings/tilers.py says how they are asked. A program runs
// in Python's own process. An operator's host code has a socket, whose number is in its environment.
#pragma once
#include <cstdio>
#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "mcore/generated/kernel_tiling.h"
#include "mcore/host/graph.h"
#include "mcore/host/platform.h"
#include "mcore/host/securec.h"
#include "mcore/host/tiling_data.h"
#include "mcore/sort_config.h"

#ifdef MCORE_HOST
namespace AscendC {
constexpr uint32_t BLOCK_CUBE = 16, ONE_BLK_SIZE = 32, TWO_TIMES = 2;
constexpr int32_t CUBE_MAX_SIZE = 256;
enum class DataFormat : uint8_t { ND, NZ, NCHW, NC1HWC0, NHWC, NCDHW, NDC1HWC0, FRACTAL_Z_3D };
struct TransDataConfig { DataFormat srcFormat, dstFormat; };
}  // namespace AscendC

namespace mcore {
void ask_tiler(char* text, size_t room);
}
#else
#include <iostream>  // Programs count on the toolkit to include it.

#include "mcore/bridge.h"
#include "mcore/host/tiling_data_bodies.h"
#undef REGISTER_TILING_DATA_CLASS
#define REGISTER_TILING_DATA_CLASS(...)

namespace mcore {
inline void ask_tiler(char* text, size_t room) {
    call("mcore.cpp.bindings.tilers:answer_in", Operand(uint64_t(text)), uint64_t(room));
}
}  // namespace mcore
#endif

namespace optiling {

// The base of the library's own structs, which keep their fields in their bytes alone.
struct LibraryTiling : TilingDef {
    struct Row { const char *name, *type; size_t bytes; };
    LibraryTiling(const char* name, void* at, std::initializer_list<Row> rows) {
        for (const Row& row : rows) mcore_add(row.name, row.type, row.bytes, 0);
        mcore_finish(name, at);
    }
    void* mcore_data() const { return mcore_bytes; }
};

}  // namespace optiling

namespace mcore {

// A tiling struct of either form, as words.
inline uint32_t* words(const optiling::LibraryTiling& tiling) { return (uint32_t*)tiling.mcore_data(); }
inline size_t count(const optiling::LibraryTiling& tiling) { return tiling.GetDataSize() / 4; }
template <class T, class = decltype(mcore_struct_name((T*)0))>
uint32_t* words(const T& tiling) { return (uint32_t*)&tiling; }
template <class T, class = decltype(mcore_struct_name((T*)0))>
size_t count(const T& tiling) { return sizeof tiling / 4; }

// One call of a tiler. If that refuses, it says why, and the results stay as they were.
class Tiler {
    char text[4096];
    char* at = text;

    void add(long long number) {
        if (at < text + sizeof text - 24) at += sprintf(at, " %lld", number);
    }
    void add(const ge::Shape& shape) {
        add(shape.GetDimNum());
        for (size_t axis = 0; axis < shape.GetDimNum(); ++axis) add(shape.GetDim(axis));
    }
    template <class T>
    auto add(const T& value) -> std::enable_if_t<std::is_enum_v<T>> { add((long long)value); }
    template <class T>
    auto add(const T& config) -> decltype(void(config.srcFormat)) {
        add(config.srcFormat), add(config.dstFormat);
    }
    template <class T, class = std::enable_if_t<std::is_class_v<T>>>
    auto add(const T& tiling) -> decltype(void(words(tiling))) {
        add(count(tiling));
        for (size_t i = 0; i < count(tiling); ++i) add(words(tiling)[i]);
    }

public:
    explicit Tiler(const char* name) { at += sprintf(at, "%s", name); }

    template <class... Arguments>
    Tiler& operator()(const Arguments&... arguments) {
        (add(arguments), ...);
        ask_tiler(at = text, sizeof text);
        if (*at == '!') fprintf(stderr, "%s\n", at + 1);
        return *this;
    }
    bool refused() const { return *at == '!'; }
    uint32_t number() { return strtoull(at, &at, 10); }
    bool fill(uint32_t& first, uint32_t& second) {
        return *at != '!' && (first = number(), second = number(), true);
    }
    template <class T>
    bool fill(T& tiling) {
        if (*at == '!') return false;
        for (size_t i = 0; i < count(tiling); ++i) words(tiling)[i] = number();
        return true;
    }
};

}  // namespace mcore

#define MCORE_ROW(Type, name) {#name, ::mcore::field_type<Type>(), sizeof(Type)},
#define MCORE_ACCESSORS(Type, name, offset)                                  \
    void set_##name(Type value) { *(Type*)(mcore_bytes + offset) = value; }  \
    Type get_##name() const { return *(Type*)(mcore_bytes + offset); }

namespace AscendC {
using TensorShape = ge::Shape;
using TensorDataType = ge::DataType;
}  // namespace AscendC

#include "mcore/generated/tilers.h"
#include "mcore/host/matmul_tilers.h"

namespace AscendC {

// The 950's sort needs no more room here than the 910B's, so both get that.
template <class = void>
void GetSortMaxMinTmpSize(const ge::Shape& shape, ge::DataType, ge::DataType, bool,
                          const SortConfig&, uint32_t& most, uint32_t& least) {
    most = least = mcore::Tiler("get_sort_tmp_size")(shape.GetShapeSize(), 4).number();
}

}  // namespace AscendC
