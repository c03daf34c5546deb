"""The settings that name places: on a disk, in object storage, or on the Hub.

Relative paths start at the validation's context, which is the folder of the settings file.
"""

import glob
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from robomill.core.address import Address, is_address
from robomill.core.settings.section import Section, matching
from robomill.core.user_code import anchored, check_reference

NOT_LOCAL = (
    "robomill builds in a local folder. To have finished versions uploaded, set `mirror` to the "
    "address in a settings file"
)


def _as_pattern(path: str, info: ValidationInfo) -> str:
    """Return an absolute glob pattern, in which only what the user meant as a glob is one."""
    if is_address(path):
        return str(Address.parse(path))
    base: Path | None = info.context
    if base is None:
        return path
    path = os.path.expanduser(path)
    if (base / path).exists():
        return glob.escape(os.path.abspath(base / path))
    return os.path.normpath(os.path.join(glob.escape(str(base)), path))


def _as_file(path: Path, info: ValidationInfo) -> Path:
    return Path(info.context or "", os.path.expanduser(path))


def _check_local(path: object) -> object:
    if is_address(path):
        raise ValueError(NOT_LOCAL)
    return path


def _as_reference(text: str, info: ValidationInfo) -> str:
    return anchored(check_reference(text), info.context or Path())


def _as_mirror(mirror: str) -> str:
    address = Address.parse(mirror)
    if address.fixed_part != address.key:
        raise ValueError("name one folder, without wildcards")
    return str(address)


SourcePath = Annotated[str, Field(min_length=1), AfterValidator(_as_pattern)]
LocalFile = Annotated[Path, AfterValidator(_as_file)]
OutputFolder = Annotated[LocalFile, BeforeValidator(_check_local), AfterValidator(Path.resolve)]
Reference = Annotated[str, AfterValidator(_as_reference)]  # As file.py:function.
MirrorAddress = Annotated[str, AfterValidator(_as_mirror)]
_AS_ON_THE_HUB = matching(r"[a-z][a-z0-9.+-]*", "is no licence's id, such as mit or cc-by-4.0")


class Publish(Section):
    repo: str = Field(pattern=r"^[\w.-]+/[\w.-]+$")
    private: bool = True
    license: Annotated[str, AfterValidator(str.lower), _AS_ON_THE_HUB] | None = None


class Cluster(Section):
    broker: str = "redis://127.0.0.1:6379/0"
    backend: str = "redis://127.0.0.1:6379/1"


def require_mirror_apart(mirror: str, paths: Mapping[str, str | None]) -> None:
    """Each version would be read as new recordings, and give another."""
    target = Address.parse(mirror)
    for name, path in paths.items():
        source = Address.parse(path) if path and is_address(path) else None
        is_beside = source and (source.scheme, source.bucket) == (target.scheme, target.bucket)
        if source and is_beside and source.reaches_into(target.below("versions")):
            raise ValueError(f"mirror: it lies inside the source {name}; choose a folder outside")
