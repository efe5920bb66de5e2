"""The 950's parameters of `LoadData` as two packed words, which C++ unpacks into the usual ones."""

# The fields of each word from its low end: the accessor's name, the plain field, and the bits.
_2D = (
    "MStartPosition mStartPosition 16, KStartPosition kStartPosition 16, MStep mStep 8, "
    "KStep kStep 8",
    "SrcStride srcStride 16, DstStride dstStride 16",
)
_3D = (
    "KExtension kExtension 16, MExtension mExtension 16, KStartPt kStartPt 16, "
    "MStartPt mStartPt 16",
    "StrideW strideW 6, StrideH strideH 6, FilterW filterW 8, FilterH filterH 8, "
    "DilationFilterW dilationFilterW 8, DilationFilterH dilationFilterH 8, "
    "FilterSizeW filterSizeW 1, FilterSizeH filterSizeH 1, Transpose enTranspose 1, "
    "FMatrixCtrl fMatrixCtrl 1, ChannelSize channelSize 16",
)


def _declaration(name: str, words: tuple[str, str], more: str, unpacking: str) -> str:
    """`unpacking` makes the plain parameters `plain` of the packed ones `p`."""
    members, packing = [], []
    for number, fields in enumerate(words):
        word, shift = f"words[{number}]", 0
        members += [
            f"void SetConfig{number}(uint64_t value) {{ {word} = value; }}",
            f"uint64_t GetConfig{number}() const {{ return {word}; }}",
        ]
        for accessor, field, bits in map(str.split, fields.split(",")):
            mask, kind = f"{(1 << int(bits)) - 1}ul", "bool" if bits == "1" else "uint16_t"
            members += [
                f"void Set{accessor}({kind} value) {{",
                f"    {word} = ({word} & ~({mask} << {shift})) | (value & {mask}) << {shift}; }}",
                f"{kind} Get{accessor}() const {{ return {word} >> {shift} & {mask}; }}",
            ]
            packing.append(f"Set{accessor}(p.{field});")
            shift += int(bits)
    return "\n".join(
        [
            f"class {name} {{ uint64_t words[2] = {{}};",
            f"template <class Plain> void Pack(const Plain& p) {{ {' '.join(packing)} }}",
            f"public: {name}() = default;",
            *members,
            f"{more} }};",
            "template <TPosition, TPosition, class T>",
            f"void LoadData(const LocalTensor<T>& dst, const LocalTensor<T>& src, const {name}& p)",
            f'{{ {unpacking} mcore::call("mcore.asc:load_data", mcore::as_given(dst),',
            "    mcore::as_given(src), plain); }",
        ]
    )


LOAD_2D = _declaration(
    "Load2DBitModeParam",
    _2D,
    """Load2DBitModeParam(const LoadData2DParamsV2& p) : transposes(p.ifTranspose) { Pack(p); }
    void SetIfTranspose(bool value) { transposes = value; }
    bool GetIfTranspose() const { return transposes; }
    private: bool transposes = false;""",
    """const LoadData2DParamsV2 plain(
        p.GetMStartPosition(), p.GetKStartPosition(), p.GetMStep(), p.GetKStep(),
        int16_t(p.GetSrcStride()), p.GetDstStride(), p.GetIfTranspose(), 0);""",
)
LOAD_3D = _declaration(
    "Load3DBitModeParam",
    _3D,
    "template <class T> Load3DBitModeParam(const LoadData3DParamsV2<T>& p) { Pack(p); }",
    """const uint64_t taps = p.GetConfig1() >> 12 & 0xFFFFFFFF;
    const LoadData3DParamsV2Pro plain(
        p.GetChannelSize(), p.GetTranspose(), false, p.GetFilterSizeW(), p.GetFilterSizeH(),
        p.GetFMatrixCtrl(), p.GetConfig0(), p.GetStrideW() | p.GetStrideH() << 8 | taps << 16);""",
)
