#include "op_host/infershape_elewise_util.h"

IMPL_OP_INFERSHAPE(Shift).InferShape(Ops::Base::InferShape4Elewise);
