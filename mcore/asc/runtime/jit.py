"""Where pyasc keeps its decorator."""

from mcore.asc.frontend.kernel import JitFunction as JITFunction
from mcore.asc.frontend.kernel import jit

__all__ = ["JITFunction", "jit"]
