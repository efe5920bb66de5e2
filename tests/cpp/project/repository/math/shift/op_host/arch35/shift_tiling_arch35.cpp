#include "../../op_kernel/shift_tiling_key.h"

ge::graphStatus TileForRegisters(gert::TilingContext* context)
{
    context->GetTilingData<ShiftTiling>()->work.unit = 1;
    return ge::GRAPH_SUCCESS;
}
