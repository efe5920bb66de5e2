#pragma once
#include "tiling/template_argument.h"

struct ShiftTiling {
    struct { int64_t size; int32_t unit; } work;
    uint32_t cores;
};

#define LARGEST 64U
ASCENDC_TPL_ARGS_DECL(Shift,
    ASCENDC_TPL_DATATYPE_DECL(T, ASCENDC_TPL_INPUT(0)),
    ASCENDC_TPL_UINT_DECL(by, ASCENDC_TPL_4_BW, ASCENDC_TPL_UI_MIX, 1, 2, 4, LARGEST),
    ASCENDC_TPL_BOOL_DECL(isLong, 0, 1));

ASCENDC_TPL_SEL(
    ASCENDC_TPL_ARGS_SEL(
        ASCENDC_TPL_DATATYPE_SEL(T, ASCENDC_TPL_INPUT(0)),
        ASCENDC_TPL_UINT_SEL(by, ASCENDC_TPL_UI_RANGE, 1, 2, 3),
        ASCENDC_TPL_BOOL_SEL(isLong, 0, 1)),
    ASCENDC_TPL_ARGS_SEL(
        ASCENDC_TPL_KERNEL_TYPE_SEL(ASCENDC_TPL_MIX_AIV_1_0),
        ASCENDC_TPL_DATATYPE_SEL(T, C_DT_INT32)  // The toolkit needs no comma.
        ASCENDC_TPL_UINT_SEL(by, ASCENDC_TPL_UI_LIST, LARGEST)),
    ASCENDC_TPL_BOOL_SEL(isLong, true),  // It belongs to the group before it.
);
