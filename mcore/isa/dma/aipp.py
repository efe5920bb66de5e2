"""The settings of image preprocessing (AIPP).

Only `load_image_to_local` reads them, and that is not emulated. Other copies are not affected.
"""

from enum import IntEnum
from typing import Any

__all__ = [
    "AippChannelPaddingParams",
    "AippColorSpaceConvParams",
    "AippDataTypeConvParams",
    "AippInputFormat",
    "AippPaddingParams",
    "AippParams",
    "AippSingleLineParams",
    "AippSwapParams",
    "LoadImageToLocalParams",
    "set_aipp_functions",
]


class AippInputFormat(IntEnum):
    YUV420SP_U8 = 0
    XRGB8888_U8 = 1
    RGB888_U8 = 4
    YUV400_U8 = 9


class AippParams:
    """Keeps whatever it is given."""

    def __init__(self, *args: Any, **fields: Any) -> None:
        vars(self).update(fields, args=args)


AippChannelPaddingParams = AippColorSpaceConvParams = AippDataTypeConvParams = AippParams
AippPaddingParams = AippSingleLineParams = AippSwapParams = LoadImageToLocalParams = AippParams


def set_aipp_functions(*args: Any, **kwargs: Any) -> None:
    """Has no effect on anything that is emulated."""
