#include "shift_ports.h"

namespace ops {
struct ShiftAgain : OpDef {
    explicit ShiftAgain(const char* name) : OpDef(name)
    {
        DescribeShift(*this);
        AICore().AddConfig("ascend910_93", OpAICoreConfig().ExtendCfgInfo("opFile.value", "again"));
    }
};
OP_ADD(ShiftAgain);
}  // namespace ops
