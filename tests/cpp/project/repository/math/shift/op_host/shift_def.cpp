#include "shift_ports.h"

namespace ops {
struct Shift : OpDef {
    explicit Shift(const char* name) : OpDef(name)
    {
        DescribeShift(*this);
        OpAICoreConfig newer;
        newer.Input("x").DataType({ge::DT_INT32, ge::DT_INT32});
        newer.Output("y").DataType({ge::DT_INT32, ge::DT_INT32});
        AICore().AddConfig("ascend910b").AddConfig("ascend950", newer);
    }
};
OP_ADD(Shift);
}  // namespace ops
