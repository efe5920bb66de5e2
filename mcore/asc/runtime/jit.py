"""Where pyasc keeps its decorator."""

from mcore.asc.kernel import JitFunction as JITFunction
from mcore.asc.kernel import jit

__all__ = ["JITFunction", "jit"]
