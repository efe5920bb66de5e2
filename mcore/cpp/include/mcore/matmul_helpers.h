// What kernels use of the Matmul library's headers without using Matmul.
#pragma once

namespace AscendC {
constexpr uint16_t CeilDiv(uint16_t a, uint16_t b) { return (a + b - 1) / b; }
constexpr uint16_t CeilAlign(uint16_t a, uint16_t b) { return CeilDiv(a, b) * b; }
}  // namespace AscendC
