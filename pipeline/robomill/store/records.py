"""Small files that appear whole or not at all."""

import contextlib
import os
import sys
import uuid
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

Record = TypeVar("Record")
PARTIAL = ".robomill-partial-"
_ADVISED_BYTES = 2**21


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write, which takes the place of `path` if the block ends well."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex}")
    try:
        yield partial
        os.replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def save(path: Path, value: object, indent: int | None = None) -> None:
    with replacing(path) as partial:
        partial.write_bytes(to_json(value, indent=indent, inf_nan_mode="null"))


def save_if_changed(path: Path, data: bytes) -> bool:
    """Return whether the file was written."""
    if path.is_file() and path.read_bytes() == data:
        return False
    with replacing(path) as partial:
        partial.write_bytes(data)
    return True


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of names, is on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def start_sync(path: Path) -> None:
    """Have the disk start on a large new file, so that `sync` later finds less to wait for."""
    if sys.platform == "linux":  # It answers this advice by writing the pages out, and keeps them.
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def start_reading(path: Path) -> None:
    """Have the disk fetch a whole file in long runs, while other work goes on."""
    if sys.platform == "linux":  # It heeds only so much of each advice.
        with contextlib.suppress(OSError), path.open("rb") as file:
            for start in range(0, path.stat().st_size, _ADVISED_BYTES):
                os.posix_fadvise(file.fileno(), start, _ADVISED_BYTES, os.POSIX_FADV_WILLNEED)


@cache
def _adapter(kind: type) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def load(path: Path, kind: type[Record]) -> Record | None:
    """Return a saved record, or None if there is none that can be read."""
    try:
        return parse(path.read_bytes(), kind)
    except (FileNotFoundError, NotADirectoryError):
        return None


def parse(data: bytes, kind: type[Record]) -> Record | None:
    try:
        record: Record = _adapter(kind).validate_json(data)  # type: ignore[arg-type]
    except ValidationError:
        return None
    return record


def as_record(plain: object, kind: type[Record]) -> Record:
    record: Record = _adapter(kind).validate_python(plain)  # type: ignore[arg-type]
    return record
