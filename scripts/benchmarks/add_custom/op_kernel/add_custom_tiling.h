#pragma once
#include <cstdint>

struct AddTiling {
    uint32_t rows, columns;
};
