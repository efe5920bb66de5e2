#pragma once
#include "register/op_def_registry.h"

inline void DescribeShift(ops::OpDef& op)
{
    op.Input("x").DataType({ge::DT_FLOAT, ge::DT_INT32}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
    op.Output("y").DataType({ge::DT_FLOAT, ge::DT_INT32}).Format({ge::FORMAT_ND, ge::FORMAT_ND});
    op.Attr("by").AttrType(ops::OPTIONAL).Int(2);
}
