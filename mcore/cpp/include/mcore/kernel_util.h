// opbase's helpers for kernels.
#pragma once

namespace Ops::Base {

// Only the first argument gives the type, since the fields of mcore's records are wider than the chip's.
// Host code includes this too, and its C++17 has no std::type_identity_t.
template <class T>
T CeilDiv(T value, std::common_type_t<T> by) { return T((uint64_t(value) + uint64_t(by) - 1) / uint64_t(by)); }
template <class T>
T CeilAlign(T value, std::common_type_t<T> unit) { return CeilDiv(value, unit) * unit; }
template <class T>
T FloorDiv(T value, std::common_type_t<T> by) { return value / by; }
template <class T>
T FloorAlign(T value, std::common_type_t<T> unit) { return value / unit * unit; }

constexpr uint32_t GetUbBlockSize() { return 32; }
constexpr uint32_t GetVRegSize() { return 256; }

}  // namespace Ops::Base
