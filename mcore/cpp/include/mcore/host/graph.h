// Statuses, element types and formats on the host.
#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "mcore/generated/host_types.h"

// Repositories put these before the names of their classes.
#define FMK_FUNC_HOST_VISIBILITY
#define FMK_FUNC_DEV_VISIBILITY
#define OPBASE_API

using UINT32 = uint32_t;

namespace ge {

using char_t = char;
using float32_t = float;
using float64_t = double;
using graphStatus = uint32_t;
using Status = uint32_t;

constexpr graphStatus GRAPH_SUCCESS = 0, GRAPH_FAILED = 0xFFFFFFFF;
constexpr graphStatus GRAPH_PARAM_INVALID = 50331649, GRAPH_PARAM_OUT_OF_RANGE = 50331644;
constexpr graphStatus GRAPH_NULL_PTR = 50331538, GRAPH_NOT_CHANGED = 1343242304;
constexpr Status SUCCESS = 0, FAILED = 0xFFFFFFFF;

constexpr int64_t UNKNOWN_DIM = -1, UNKNOWN_DIM_NUM = -2;
inline const std::vector<int64_t> UNKNOWN_SHAPE{UNKNOWN_DIM}, UNKNOWN_RANK{UNKNOWN_DIM_NUM};

// The size of a type narrower than a byte is this plus its bits.
constexpr int32_t kDataTypeSizeBitOffset = 1000;
constexpr uint32_t kBitNumOfOneByte = 8;
inline int GetSizeByDataType(DataType type) {
    const int bits = type >= 0 && type < DT_MAX ? mcore::TYPE_BITS[type] : 0;
    return !bits ? -1 : bits % 8 ? kDataTypeSizeBitOffset + bits : bits / 8;
}
inline int64_t GetSizeInBytes(int64_t elements, DataType type) {
    if (elements < 0 || GetSizeByDataType(type) < 0) return -1;
    const __int128 bytes = (__int128(elements) * mcore::TYPE_BITS[type] + 7) / 8;
    return bytes > INT64_MAX ? -1 : bytes;
}

// A format's upper bytes may hold a sub-format, such as a count of groups.
inline int32_t GetPrimaryFormat(int32_t format) { return format & 0xFF; }
inline int32_t GetSubFormat(int32_t format) { return format >> 8 & 0xFFFF; }
inline const char* GetFormatName(Format format) {
    const int primary = GetPrimaryFormat(format);
    return primary < FORMAT_END ? mcore::FORMAT_NAMES[primary] : "RESERVED";
}

class AscendString {
    std::string text;

public:
    AscendString(const char* from = nullptr) : text(from ? from : "") {}
    AscendString(const char* from, size_t length) : text(from, length) {}
    const char* GetString() const { return text.c_str(); }
    size_t GetLength() const { return text.size(); }
    bool operator==(const AscendString& other) const { return text == other.text; }
    bool operator!=(const AscendString& other) const { return text != other.text; }
    bool operator<(const AscendString& other) const { return text < other.text; }
};

struct TypeUtils {
    static std::string DataTypeToSerialString(DataType type) {
        return type >= 0 && type < DT_MAX ? mcore::TYPE_NAMES[type] : "UNDEFINED";
    }
    static std::string FormatToSerialString(Format format) { return GetFormatName(format); }
    static DataType SerialStringToDataType(const std::string& name) {
        for (int type = 0; type < DT_MAX; ++type)
            if (name == mcore::TYPE_NAMES[type]) return DataType(type);
        return DT_UNDEFINED;
    }
    static Format SerialStringToFormat(const std::string& name) {
        for (int format = 0; format < FORMAT_END; ++format)
            if (name == mcore::FORMAT_NAMES[format]) return Format(format);
        return FORMAT_RESERVED;
    }
    static Format DataFormatToFormat(const std::string& name) { return SerialStringToFormat(name); }
    static AscendString DataTypeToAscendString(DataType type) {
        return DataTypeToSerialString(type).c_str();
    }
    static AscendString FormatToAscendString(Format format) { return GetFormatName(format); }
    static bool GetDataTypeLength(DataType type, uint32_t& bytes) {
        const int size = GetSizeByDataType(type);
        if (size > 0) bytes = size;
        return size > 0;
    }
};

// Graph mode's shape. Tiling functions use it to describe tiles to the routines' tilers.
class Shape {
    std::vector<int64_t> sizes;

public:
    Shape() = default;
    explicit Shape(const std::vector<int64_t>& from) : sizes(from) {}
    size_t GetDimNum() const { return sizes.size(); }
    int64_t GetDim(size_t axis) const { return axis < sizes.size() ? sizes[axis] : 0; }
    std::vector<int64_t> GetDims() const { return sizes; }
    graphStatus SetDim(size_t axis, int64_t size) {
        return axis < sizes.size() ? sizes[axis] = size, GRAPH_SUCCESS : GRAPH_FAILED;
    }
    int64_t GetShapeSize() const {
        int64_t elements = !sizes.empty();
        for (int64_t size : sizes) {
            if (size < 0) return UNKNOWN_DIM;
            elements *= size;
        }
        return elements;
    }
};

// Only graph mode calls the functions that take these, so they have no bodies.
struct TensorDesc {
    Shape GetShape() const;
    Shape GetOriginShape() const;
    DataType GetDataType() const;
    Format GetFormat() const;
    Format GetOriginFormat() const;
};
struct Operator {
    TensorDesc GetInputDesc(const char* name) const;
    TensorDesc GetInputDesc(uint32_t index) const;
    TensorDesc GetInputDesc(int index) const;
    TensorDesc GetInputDescByName(const char* name) const;
    TensorDesc GetOutputDesc(const char* name) const;
    TensorDesc GetOutputDesc(uint32_t index) const;
    TensorDesc GetOutputDescByName(const char* name) const;
    template <class T>
    graphStatus GetAttr(const char* name, T& value) const;
};

}  // namespace ge

template <>
struct std::hash<ge::AscendString> {
    size_t operator()(const ge::AscendString& text) const { return std::hash<std::string>()(text.GetString()); }
};
