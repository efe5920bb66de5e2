"""The option `--report`, which saves a command's results as one HTML page."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from launcher import files
from launcher.options import Parser, converter

if TYPE_CHECKING:
    from mcore.report import Page


def add_option(parser: Parser) -> None:
    purpose = "save one HTML page with the results, which works offline"
    parser.add_argument("--report", type=converter(_target), metavar="FILE", help=purpose)


def _target(text: str) -> Path:
    """Absolute, since a program may change directory."""
    if not all(map(find_spec, ("bokeh", "jinja2", "pygments", "matplotlib"))):
        raise ValueError("a report needs its extra: pip install 'mcore-emulator[report]'")
    path = files.typed_path(text)
    if path.suffix.lower() not in (".html", ".htm"):
        raise ValueError(f"{path} is not the name of an .html file")
    return path.absolute()


def save(page: "Page", path: Path) -> None:
    html = page.html()
    with files.replacing(path) as file:
        file.write(html)
