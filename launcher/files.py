"""Tensors in files: .npy, or the raw little-endian .bin of Ascend projects."""

import errno
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np

from launcher.values import choice, spell
from mcore.numerics.host_arrays import numpy_type
from mcore.region import Array

_OTHER_FORMATS = {".csv", ".gz", ".json", ".npz", ".pkl", ".pt", ".pth", ".safetensors", ".txt"}


def typed_path(text: str) -> Path:
    if not text:
        raise ValueError("a file's name is empty")
    return Path(text).expanduser()


def assign(option: str, words: Sequence[str], names: Sequence[str]) -> dict[str, Path]:
    """The file for each name, from words like `[NAME=]FILE`. Unnamed ones go in order."""
    files: dict[str, Path] = {}
    unnamed = []
    for word in words:
        name, equals, file = word.partition("=")
        if not (equals and name.isidentifier()) or os.path.exists(word):
            unnamed.append(typed_path(word))
        elif (name := choice(name, names, f"{option} name")) in files:
            raise ValueError(f"{option} names {name} twice")
        else:
            files[name] = typed_path(file)
    free = [name for name in names if name not in files]
    if len(unnamed) > len(free):
        raise ValueError(f"{option} has {len(words)} files, for only {', '.join(names)}")
    files |= zip(free, unnamed)
    for path in files.values():
        if path.suffix.lower() in _OTHER_FORMATS:
            raise ValueError(f"{path}: a tensor's file is .npy or raw .bin, not {path.suffix}")
    return files


def read(path: Path) -> Array | bytes:
    """The array in a .npy file, or the bytes of any other."""
    data = path.read_bytes()
    if path.suffix.lower() != ".npy" and not data.startswith(np.lib.format.MAGIC_PREFIX):
        return data
    try:
        array: Array = np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # A damaged header raises whatever Python's parser does.
        raise ValueError(f"{path} is not a readable .npy file: {error}") from None
    if array.dtype == np.dtype("V2"):  # The format has no name for bfloat16.
        array = array.view(np.dtype(numpy_type("bfloat16")))
    elif array.dtype.kind not in "biuf" or array.itemsize > 8:
        raise ValueError(f"{path} holds {array.dtype}, which is not a type of the chip")
    return array.astype(array.dtype.newbyteorder("="), order="C", copy=False)


def shaped(content: Array | bytes, like: Array, path: Path, name: str) -> Array:
    """A file's content, with the shape and type of `like` where the file cannot tell its own."""
    if isinstance(content, bytes):
        if len(content) != like.nbytes:
            raise ValueError(
                f"{path} has {len(content):,} bytes, but {name} is {describe(like)}, "
                f"which takes {like.nbytes:,}"
            )
        return np.frombuffer(content, like.dtype).reshape(like.shape)
    if like.dtype.name == "bfloat16" and content.dtype.name in ("uint16", "int16"):
        content = content.view(like.dtype)
    return content.reshape(like.shape) if content.shape == (like.size,) else content


def describe(array: Array) -> str:
    return f"{array.dtype.name}[{spell(array.shape) if array.ndim else ''}]"


def check_targets(targets: Iterable[tuple[str, Path | None]], sources: Iterable[Path] = ()) -> None:
    """Refuse before the run what would fail after it, or destroy a file that the run uses.

    Each target is an option with the file that it writes, if any.
    """
    taken = [source.resolve() for source in sources]
    for option, path in targets:
        if path:
            _check_writable(path)
            if path.resolve() in taken:
                raise ValueError(f"{option} would overwrite {path}, which this run also uses")
            taken.append(path.resolve())


def _check_writable(path: Path) -> None:
    folder = path.resolve().parent
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, "Is a directory", str(path))
    if path.is_file() and path.resolve().suffix.lower() == ".py":
        raise ValueError(f"this run would overwrite {path}, which is Python source")
    if not folder.is_dir():
        raise ValueError(f"cannot write {path}: there is no directory {folder}")
    if not os.access(path if path.exists() else folder, os.W_OK):
        raise PermissionError(errno.EACCES, "Permission denied", str(path))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is complete."""
    special = path.exists() and not path.is_file()
    target = path.resolve()
    draft = path if special else target.with_name(f".mcore-{os.urandom(6).hex()}")
    try:
        with draft.open("wb") as file:
            if path.is_file():
                draft.chmod(path.stat().st_mode)
            yield file
        if not special:
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        if not special:
            draft.unlink(missing_ok=True)


def write(path: Path, array: Array) -> None:
    with replacing(path) as file:
        if path.suffix.lower() == ".npy":
            np.save(file, array)
        else:
            file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
