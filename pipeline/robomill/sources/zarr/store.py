"""A Zarr store, in a folder or a zip, looked over before any codec runs."""

import itertools
import json
import math
import os
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numcodecs.registry
import numpy as np
import zarr
from numpy.typing import NDArray
from zarr.storage import LocalStore, ZipStore

from robomill.core.findings import Unreadable
from robomill.core.parallel import worker_count
from robomill.sources.declared import Count, Object, declared, parse_json, refuse_large, required
from robomill.sources.faults import refusing
from robomill.sources.files import is_clutter
from robomill.sources.limits import Visits

_MAX_CHUNK_BYTES = 2**31
_MAX_CHUNKS = 20_000_000
_GROUP_FILES = (".zgroup", "zarr.json")
_ARRAY_FILES = (".zarray", "zarr.json")
_DESCRIPTIONS = (*_GROUP_FILES, *_ARRAY_FILES, ".zattrs")
_NO_DATA = re.compile(r"\..*|zarr\.json|(README|LICENSE).*")

# Each of Zarr's threads holds on to the memory of the large chunks it has unpacked.
zarr.config.set({"threading.max_workers": worker_count()})


class Store:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._zip = zipfile.ZipFile(path) if path.is_file() else None
        self._names = set(self._zip.namelist()) if self._zip else set()
        # People zip the store's folder as often as its content.
        roots = [name for name in self._names if os.path.basename(name) in _GROUP_FILES]
        self._prefix = os.path.join(os.path.dirname(min(roots, key=len)), "") if roots else ""
        self._store = ZipStore(path, mode="r") if self._zip else LocalStore(path, read_only=True)
        self.attributes: dict[str, Any] = {}
        self.inner_attributes: dict[str, Any] = {}  # Of groups and arrays, as `key@name`.
        self.described: dict[str, dict[str, Any]] = {}
        self.strays: list[str] = []  # Files and folders that belong to no array.
        self._survey()
        self._arrays: dict[str, zarr.Array[Any]] = {}

    def close(self) -> None:
        if self._zip:
            self._zip.close()
            if self._arrays:
                self._store.close()

    def _exists(self, name: str) -> bool:
        return self._prefix + name in self._names if self._zip else (self._path / name).is_file()

    def _json(self, name: str) -> dict[str, Any]:
        if not self._exists(name):
            return {}
        if self._zip:
            refuse_large(self._path, self._zip.getinfo(self._prefix + name).file_size)
            data = self._zip.read(self._prefix + name)
        else:
            data = (self._path / name).read_bytes()
        return dict(required(Object, parse_json(data, name, name), name))

    def _files(self) -> list[str]:
        """Every file but the chunks of a folder's arrays, which may be millions."""
        if self._zip:
            own = [n for n in self._names if n.startswith(self._prefix) and not n.endswith("/")]
            names = [name.removeprefix(self._prefix) for name in own]
        else:
            names, visits = [], Visits()
            for parent, folders, files in os.walk(self._path, onerror=_fail, followlinks=True):
                key = os.path.relpath(parent, self._path)
                visits.enter(os.path.realpath(parent), key)
                folders[:] = [name for name in folders if not name.startswith(".")]
                if ".zarray" in files or "shape" in self._json(f"{key}/zarr.json"):
                    folders.clear()
                    files = [name for name in files if name in _DESCRIPTIONS]
                names += [os.path.normpath(f"{key}/{name}") for name in files]
        return sorted(name for name in names if not any(map(is_clutter, name.split("/"))))

    def _survey(self) -> None:
        names = self._files()
        groups = {""}
        for name in names:
            key, file = os.path.split(name)
            if file not in _DESCRIPTIONS:
                continue
            content = self._json(name)
            if file in _ARRAY_FILES and "shape" in content:
                content["shape"] = required(list[Count], content["shape"], name, "shape")
                self.described[key] = content
            elif file in _GROUP_FILES:
                groups.add(key)
            steps = () if file == ".zattrs" else ("attributes",)
            attributes = declared(Object, content, name, *steps, default={})
            if key:
                self.inner_attributes |= {f"{key}@{n}": value for n, value in attributes.items()}
            else:
                self.attributes |= attributes
        self.described = dict(sorted(self.described.items()))
        groups.update(parent for key in self.described for parent in _from_the_top(key)[:-1])
        owners = {
            next(path for path in _from_the_top(name) if path not in groups)
            for name in names
            if not _NO_DATA.fullmatch(os.path.basename(name))
        }
        self.strays = sorted(owners - self.described.keys())

    def _codecs(self, key: str) -> str:
        return json.dumps(
            [self.described[key].get(field) for field in ("compressor", "filters", "codecs")]
        )

    def holds_objects(self, key: str) -> bool:
        """Such an array is never opened: unpickling it would run the file's code."""
        codecs = self._codecs(key)
        return "pickle" in codecs.lower() or (
            self.described[key].get("dtype") == "|O" and "vlen-" not in codecs
        )

    def array(self, key: str) -> "zarr.Array[Any]":
        if key not in self._arrays:
            if self.holds_objects(key):
                problem = f"{key} is pickled, and never unpickled."
                raise Unreadable("unknown-codec", problem, "Store it as numbers.")
            for codec in re.findall(r'"id": "([^"]*)"', self._codecs(key)):
                _require_codec(key, codec)
            with refusing(Exception, "unreadable", f"{key} is not a valid array"):
                array = zarr.open_array(self._store, path=self._prefix + key, mode="r")
                array.metadata.encode_chunk_key((0,))  # Zarr 3.1.0 checks no separator.
            if math.prod(array.chunks) * array.dtype.itemsize > _MAX_CHUNK_BYTES:
                raise Unreadable("limit-exceeded", f"A chunk of {key} exceeds 2 GB.", "Rechunk it.")
            grid = zip(array.shape, array.chunks, strict=True)
            if any(size > step * _MAX_CHUNKS or step < 1 for size, step in grid):
                problem = f"{key} has more than {_MAX_CHUNKS:,} chunks along one axis."
                raise Unreadable("limit-exceeded", problem, "Rechunk it.")
            self._arrays[key] = array
        return self._arrays[key]

    def rows(self, key: str) -> int:
        return int(sum(self.described[key]["shape"][:1]))

    def numbers(self, key: str, start: int, stop: int) -> NDArray[Any]:
        """Return rows of an array that must hold one number in each."""
        array = self.array(key)
        if array.dtype.kind not in "iuf" or not array.shape or math.prod(array.shape[1:]) != 1:
            raise Unreadable("unreadable", f"{key} does not hold one number in each row.")
        if chunk := self.missing_chunk(key, start, min(stop, array.shape[0])):
            raise Unreadable("chunk-missing", f"A chunk of {key} is missing.", file=chunk)
        return np.ravel(array[start:stop])

    def has_chunks(self, key: str) -> bool:
        zipped = (name for name in self._names if name.startswith(f"{self._prefix}{key}/"))
        names = zipped if self._zip else os.listdir(self._path / key)
        return any(re.search(r"(^|/)(c|(c\.)?[\d.]+)$", name) for name in names)

    def missing_chunk(self, key: str, start: int, stop: int) -> str | None:
        """Zarr reads a missing chunk as its fill value, so a half-copied store looks fine."""
        return next(itertools.filterfalse(self._exists, self.chunks(key, start, stop)), None)

    def chunks(self, key: str, start: int, stop: int) -> Iterator[str]:
        """The names of those that hold these rows."""
        array = self.array(key)
        grid = array.shards or array.chunks
        counts = [
            -(-size // step) for size, step in zip((stop, *array.shape[1:]), grid, strict=True)
        ]
        places = itertools.product(range(start // grid[0], counts[0]), *map(range, counts[1:]))
        return (f"{key}/{array.metadata.encode_chunk_key(place)}" for place in places)


def _fail(error: OSError) -> None:
    raise error


def _from_the_top(key: str) -> list[str]:
    return list(itertools.accumulate(key.split("/"), lambda above, name: f"{above}/{name}"))


def _require_codec(key: str, codec: str) -> None:
    if codec.startswith("imagecodecs_") and codec not in numcodecs.registry.codec_registry:
        from imagecodecs.numcodecs import register_codecs

        register_codecs(verbose=False)
    if codec not in (*numcodecs.registry.codec_registry, *numcodecs.registry.entries):
        problem = f"{key} is compressed with {codec}, which robomill cannot decode."
        raise Unreadable("unknown-codec", problem, "Rewrite it with Blosc.")
