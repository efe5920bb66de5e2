"""Write docs/pyasc-names.md, the status of each name that pyasc or mcore.asc has."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

from mcore.asc.compat.pyasc_names import PYASC, Missing

PAGE = Path(__file__).parents[1] / "docs" / "pyasc-names.md"

_NO_EFFECT = """
    AippChannelPaddingParams AippColorSpaceConvParams AippDataTypeConvParams AippInputFormat
    AippPaddingParams AippParams AippSingleLineParams AippSwapParams LoadImageToLocalParams
    set_aipp_functions data_cache_preload icache_preload set_mm_layout_transform acl_finalize
    acl_init check_device_handle destroy_stream free_mem reset_device set_device synchronize
    synchronize_device use_model use_npu metrics_prof_start metrics_prof_stop
"""
_OLDER_CHIPS = "mrg_sort4 proposal_concat proposal_extract rp_sort16"
_NOTES = {
    **dict.fromkeys(_NO_EFFECT.split(), "accepted, no effect"),
    **dict.fromkeys(_OLDER_CHIPS.split(), "not on these chips"),
    "scatter": "emulated: only the 950 has it",
    "get_program_counter": "emulated: the source line",
    "get_system_cycle": "emulated: the core's CPU time",
    "inline": "unsupported, except for comments and `#include`",
}
_HEAD = """# pyasc's names

Every public name of pyasc at commit cecba26, and every name that mcore adds.
`python scripts/pyasc_names.py` writes this page, and a test keeps it current.

| Status | Meaning |
|---|---|
| emulated | It runs. A type or a path that the chip lacks is a `parameter` finding. |
| accepted, no effect | A hint or a setting that no emulated result depends on. |
| not on these chips | Neither the 910B nor the 950 has it, so it is a `parameter` finding. |
| unsupported | Using it raises `KernelError` with an `unsupported` finding. |
| extension | pyasc lacks it at that commit, and will not compile it. `--portable` warns of it. |
"""


def statuses(name: str) -> dict[str, str]:
    module = import_module(f"mcore.{name}")
    found = {
        key: "unsupported"
        if isinstance(getattr(module, key), Missing)
        else _NOTES.get(key, "emulated")
        for key in PYASC[name]
    }
    if name in ("asc", "asc.adv"):
        own = {
            k for k in dir(module) if k[0] != "_" and not isinstance(getattr(module, k), ModuleType)
        }
        found |= dict.fromkeys(own - PYASC[name], "extension")
    return found


def page() -> str:
    parts = [_HEAD]
    for module in PYASC:
        groups: dict[str, list[str]] = {"emulated": []}
        for name, status in sorted(statuses(module).items()):
            groups.setdefault(status, []).append(f"`{name}`")
        order = sorted(groups, key=lambda status: (status == "extension", status[0] != "e", status))
        rows = [f"| {s} | {len(groups[s])} | {', '.join(groups[s])} |\n" for s in order]
        parts.append(f"## {module}\n\n| Status | Count | Names |\n|---|---|---|\n{''.join(rows)}")
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
