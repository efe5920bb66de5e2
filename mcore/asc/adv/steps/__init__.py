"""The language in which routines are written.

A routine is arithmetic on `Value`s. Each operator is one vector instruction, in the value's type:

    @routine
    def softsign(dst: Tile, src: Tile, temp_buffer: Temp, count: U32) -> None:
        x = src.view(count)
        temp_buffer.use(4 * count)
        dst.view(count)[...] = x / (abs(x) + 1)

That runs once for each plan and only records steps. `placement` then gives each intermediate value
its bytes in the temporary buffer, `aliasing` finds operands that the steps destroy too early, and
`lowering` makes one instruction of it all, which `moving` reuses at other addresses.
"""
