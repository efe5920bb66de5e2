#pragma once

constexpr int SHIFT_UNIT = 10;
