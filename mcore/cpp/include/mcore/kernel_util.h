// opbase's helpers for kernels.
#pragma once

namespace Ops::Base {

template <class T>
T CeilDiv(T value, T by) { return T((uint64_t(value) + uint64_t(by) - 1) / uint64_t(by)); }
template <class T>
T CeilAlign(T value, T unit) { return CeilDiv(value, unit) * unit; }
template <class T>
T FloorDiv(T value, T by) { return value / by; }
template <class T>
T FloorAlign(T value, T unit) { return value / unit * unit; }

constexpr uint32_t GetUbBlockSize() { return 32; }
constexpr uint32_t GetVRegSize() { return 256; }

}  // namespace Ops::Base
