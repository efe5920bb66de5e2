// The tilers of the high-level routines.
#pragma once

namespace AscendC {}
