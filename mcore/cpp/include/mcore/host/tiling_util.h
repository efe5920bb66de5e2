// opbase's small helpers for tiling functions.
#pragma once

namespace Ops::Base {

// Whether the vector unit computes in registers.
inline bool IsRegbaseSocVersion(const gert::ExtendedKernelContext*) {
    return platform_ascendc::PlatformAscendCManager::GetInstance()->GetVecRegLen();
}

// As in the toolkit, this is only declared here. So another header may define it inline.
const gert::Shape& EnsureNotScalar(const gert::Shape& shape);

}  // namespace Ops::Base
