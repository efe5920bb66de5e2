"""`run` for a pyasc script: as Python would run it, with `import asc` meaning mcore."""

import os
import runpy
import sys
import traceback
from collections.abc import Sequence

from launcher import CLEAN, FAILED, USAGE, session
from mcore.asc.compat import imports
from mcore.core.stack import kernel_stack


def run(script: str, arguments: Sequence[str]) -> int:
    if os.path.isdir(script):
        raise ValueError(f"{script} is a directory; give the script in it")
    imports.install()
    sys.argv = [script, *arguments]
    sys.path.insert(0, os.path.dirname(os.path.realpath(script)))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        if not isinstance(stop.code, int | None):
            print(stop.code, file=sys.stderr)
        return CLEAN if not stop.code else USAGE if stop.code == USAGE else FAILED
    except Exception as error:
        entry = error.__traceback__
        while entry and entry.tb_frame.f_code.co_filename != script:
            entry = entry.tb_next
        if entry is None:
            if isinstance(error, SyntaxError) and not error.filename:
                raise ValueError(f"{script} is not UTF-8 text: {error.msg}") from None
            raise  # The file is not a Python script.
        if session.is_shown(error):
            calls = kernel_stack(reversed(list(traceback.walk_tb(entry))))
            where = next(call for call in calls if call.file != session.__file__)
            print(f"mcore: the launch at {where} failed", file=sys.stderr)
        else:
            traceback.print_exception(type(error), error, entry)
        return FAILED
    return CLEAN
