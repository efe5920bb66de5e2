"""The tiling structs. They are listed in C++'s spelling, and Python has `src_m` for `srcM`."""

import re
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mcore.asc.frontend.structs import Field, Struct
from mcore.dispatch.overloads import plain
from mcore.numerics.formats import DataType


class Tiling(Struct):
    """The base of the routines' structs. A field is a uint32 unless a type follows its colon."""

    listed: ClassVar[str] = ""
    cpp_names: ClassVar[list[str]]

    def __init_subclass__(cls) -> None:
        cls.cpp_names = []
        for word in cls.listed.split():
            name, _, dtype = word.partition(":")
            cls.cpp_names.append(name)
            snake = re.sub("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()
            setattr(cls, snake, Field(DataType(dtype or "uint32"), 0))
        super().__init_subclass__()

    @classmethod
    def of(cls, *values: float) -> Self:
        """From its first fields, in order."""
        return cls(**dict(zip(cls.struct_fields, values)))

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        """The inverse of `pack`."""
        fields = [(name, field.dtype.storage) for name, field in cls.struct_fields.items()]
        return cls.of(*np.frombuffer(data, fields, 1).item())

    @cached_property
    def key(self) -> tuple[object, ...]:
        """All that a plan depends on."""
        return type(self), *[plain(vars(self)[name]) for name in self.struct_fields]

    def __setattr__(self, name: str, value: Any) -> None:
        vars(self).pop("key", None)
        super().__setattr__(name, value)

    def untyped(self) -> Self:
        """A copy whose fields are Python's own numbers, also inside a kernel."""
        copy = object.__new__(type(self))
        vars(copy).update(zip(self.struct_fields, self.key[1:]))
        return copy

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


class SoftmaxTiling(Tiling):
    """`range_m` passes of `split_m` rows, then `tail_m` rows. Any other shape is tiled anew."""

    listed = """srcM srcK srcSize outMaxM outMaxK outMaxSize splitM splitK splitSize reduceM reduceK
        reduceSize rangeM tailM tailSplitSize tailReduceSize"""


class LogSoftMaxTiling(Tiling):
    """The fields of `SoftmaxTiling`. The routine always tiles anew."""

    listed = SoftmaxTiling.listed


class RmsNormTiling(Tiling):
    """`loop_round` passes of `main_bs_length` rows, then `tail_bs_length` rows."""

    listed = """bLength sLength hLength originalHLength reciprocalOfHLength:float32 mainBshLength
        mainBsLength mainBsLengthAlign loopRound inputTailPos tailBshLength tailBsLength"""


_MEANS = "meanTmpTensorPos meanTmpTensorSize"
_BUFFERS = """varianceTmpTensorPos varianceTmpTensorSize tmpBufSize oneTmpSize firstTmpStartPos
    secondTmpStartPos thirdTmpStartPos loopRound inputRoundSize inputTailSize inputTailPos
    meanVarRoundSize meanVarTailSize meanVarTailPos"""


class LayerNormTiling(Tiling):
    """`loop_round` passes of `bs_cur_length` rows, then `mean_var_tail_size` rows."""

    listed = f"""bLength sLength hLength originalHLength inputXSize meanVarSize numberOfTmpBuf
        {_MEANS} {_BUFFERS} bshCurLength bsCurLength lastDimValueBack:float32"""


class DeepNormTiling(Tiling):
    """The fields of `LayerNormTiling`."""

    listed = LayerNormTiling.listed


class LayerNormSeparateTiling(Tiling):
    """`loop_round` passes of `a_cur_length` rows, then `mean_var_tail_size` rows."""

    listed = f"""aLength rLength halfAddRepeatTimes rHeadLength k2Rec:float32 k2RRec:float32
        inputXSize meanVarSize numberOfTmpBuf {_BUFFERS} arCurLength aCurLength
        rValueBack:float32"""


class GroupNormTiling(Tiling):
    """`loop_round` passes of `bs_cur_length` groups, then `mean_var_tail_size` groups."""

    listed = f"""n c hw g d hwAlignSize dhwAlignSize inputXSize meanVarSize numberOfTmpBuf {_MEANS}
        {_BUFFERS} bshCurLength bsCurLength factor:float32 smallShape:uint8"""


class BatchNormTiling(Tiling):
    """`loop_round` passes of `sh_cur_length` columns, then `mean_var_tail_size` columns."""

    listed = """originalBLength meanVarSize meanTmpTensorPos varianceTmpTensorPos tmpBufSize
        oneTmpSize firstTmpStartPos secondTmpStartPos thirdTmpStartPos loopRound inputTailSize
        inputTailPos meanVarTailSize meanVarTailPos bshCurLength shCurLength
        firstDimValueBack:float32 castHalfRepStride shCurLengthBlockNum castHalfOutRepStride"""


class LayerNormGradTiling(Tiling):
    """`loop_num` passes of `noh_cal_size` rows, then `noh_tail_size` rows."""

    listed = """stackBufferSize bLength sLength hLength originalHLength oneCalSize nohCalSize
        loopNum tailSize nohTailSize tmpTensorBSHPos tmpTensorBSHSize pdVarTensorPos pdVarTensorSize
        pdMeanTensorPos pdMeanTensorSize x1TensorPos x1TensorSize x2TensorPos x2TensorSize
        x3TensorPos x3TensorSize tmpTensorPos tmpTensorSize tmpTensor1Pos tmpTensor1Size
        tmpTensor2Pos tmpTensor2Size lastDimValueBack lastDimValueBackMulTwo"""


class LayerNormGradBetaTiling(Tiling):
    """`loop_round` passes of `bs_cur_length` rows, then `bs_tail_size` rows."""

    listed = """stackBufferSize bLength sLength hLength originalHLength bshLength bsLength
        oneCalSize numberOfTmpBuf loopRound inputTailSize inputTailPos bsTailSize bshCurLength
        bsCurLength gammaTempTensorPos betaTempTensorPos inputDyTmpTensorPos resForGammaTmpTensorPos
        reserved"""


class PadTiling(Tiling):
    """The height, and the width with and without padding. The rest cuts the work up."""

    listed = """srcHeight srcWidth srcOriWidth widthWithoutLastBlock blocksPerRow heightTiling
        heightFractal heightFractalTail mainLoopOffset tailBlockOffset tmpBuffer1BlockNum
        tmpBuffer1RowNum tmpBuffer2Offset widthTiling widthFractal widthFractalTail
        widthFractalTailAlingned brcbTiling brcbFractal brcbFractalTail maxRepeatTimes
        brcbTilingRepeatTimes brcbTilingRepeatTimesTail brcbFractalTailRepeatTimes
        brcbFractalTailRepeatTimesTail reserved"""


class UnPadTiling(Tiling):
    """The height and the width. The rest cuts the work up."""

    listed = """srcHeight srcWidth tmpBuffer1BlockNum tmpBuffer1RowNum tmpBuffer2Offset widthTiling
        widthFractal widthFractalTail"""


class TopkTiling(Tiling):
    """The buffer's size, and offsets and masks for the sort."""

    listed = f"""tmpLocalSize:int32 allDataSize:int32 innerDataSize:int32 sortRepeat
        mrgSortRepeat:int32 kAlignFourBytes:int32 kAlignTwoBytes:int32 maskOffset:int32
        maskVreducev2FourBytes:int32 maskVreducev2TwoBytes:int32 mrgSortSrc1offset:int32
        mrgSortSrc2offset:int32 mrgSortSrc3offset:int32 mrgSortTwoQueueSrc1Offset:int32
        mrgFourQueueTailPara1:int32 mrgFourQueueTailPara2:int32 srcIndexOffset:int32
        copyUbToUbBlockCount topkMrgSrc1MaskSizeOffset:int32 topkNSmallSrcIndexOffset:int32
        vreduceValMask0 vreduceValMask1 vreduceIdxMask0 vreduceIdxMask1
        {" ".join(f"vreducehalfValMask{i}:uint16" for i in range(8))}"""


class ConfusionTransposeTiling(Tiling):
    """Sizes whose meaning depends on the `TransposeType`."""

    listed = " ".join(f"param{i}" for i in range(18))
