"""What a source's address names in its bucket. Nothing is downloaded for this."""

import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from robomill.core.address import Address
from robomill.core.digest import digest_of
from robomill.core.errors import SettingsError, StoreError
from robomill.sources.companions import companion_patterns
from robomill.sources.files import is_clutter
from robomill.sources.locate import is_named_as_side_file
from robomill.sources.unread import kind_by_name
from robomill.store.buckets.bucket import Bucket, Stored


@dataclass(frozen=True)
class Listed:
    objects: dict[str, Stored]
    # Data beside the recordings that the pattern leaves out, by name, with its kind.
    beside: list[tuple[str, str]]

    @property
    def fingerprint(self) -> str:
        return digest_of(sorted(self.objects.items()), self.beside)


def list_source(
    name: str, address: Address, bucket: Bucket, deadline: float = float("inf")
) -> Listed:
    base = address.fixed_part
    seen = dict(_at(bucket, base, deadline))
    matches = {key: match for key in seen if (match := address.match(key)) is not None}
    if not matches:
        is_set = "[" in address.key.replace("[[]", "")
        hint = " Brackets are a wildcard; write `[[]` for a literal one." if is_set else ""
        raise SettingsError(f"sources.{name}.path: nothing is at {address}.{hint}")
    named = set(map(PurePosixPath, matches.values()))
    wanted: dict[str, list[Address]] = {}
    for pattern in {pattern for path in named for pattern in companion_patterns(path)}:
        companion = replace(address, key=pattern)
        wanted.setdefault(companion.fixed_part, []).append(companion)
    for place in wanted:
        if not PurePosixPath(place).is_relative_to(base):
            seen |= _at(bucket, place, deadline)
    objects = {key: seen[key] for key in seen if key in matches or _is_among(key, wanted)}
    beside = _beside(named, sorted(seen.keys() - objects.keys()), base)
    return Listed(_without_folders(objects, bucket), list(beside))


def _at(bucket: Bucket, place: str, deadline: float) -> Iterator[tuple[str, Stored]]:
    """Yield what a folder holds, or else the one object of that name."""
    is_folder = False
    for key, stored in bucket.listing(place):
        if time.monotonic() > deadline:
            raise StoreError(f"Listing {bucket.name_of(place)} takes too long for the sensor.")
        is_folder = True
        if not any(map(is_clutter, key.split("/"))):
            yield key, stored
    if place and not is_folder and (found := bucket.find(place)):
        yield place, found


def _is_among(key: str, patterns: Mapping[str, list[Address]]) -> bool:
    steps = key.split("/")
    places = ("/".join(steps[:depth]) for depth in range(len(steps) + 1))
    return any(pattern.match(key) for place in places for pattern in patterns.get(place, ()))


def _without_folders(objects: dict[str, Stored], bucket: Bucket) -> dict[str, Stored]:
    """Consoles mark a folder with an empty object. One with content has no place on a disk."""
    folders = {str(folder) for key in objects for folder in PurePosixPath(key).parents}
    for key in folders & objects.keys():
        if objects[key].size:
            raise StoreError(f"{bucket.name_of(key)} is both a file and a folder. Rename one.")
    return {key: stored for key, stored in objects.items() if key not in folders}


def _beside(named: set[PurePosixPath], others: list[str], base: str) -> Iterator[tuple[str, str]]:
    stems: dict[PurePosixPath, set[str]] = {}
    for path in named:
        stems.setdefault(path.parent, set()).add(path.name.split(".")[0])
    for path in map(PurePosixPath, others):
        entries = (entry for entry in (path, *path.parents) if entry.parent in stems)
        is_side = any(is_named_as_side_file(e.name, stems[e.parent]) for e in entries)
        if is_side and path.is_relative_to(base):
            shown = str(path.relative_to(base))
            if kind := kind_by_name(shown):
                yield shown, kind
