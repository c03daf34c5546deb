"""A Zarr store, in a folder or a zip, looked over before any codec runs."""

import itertools
import json
import math
import os
import re
import zipfile
from pathlib import Path
from typing import Any

import numcodecs.registry
import zarr
from zarr.storage import LocalStore, ZipStore

from pipeline.findings import Unreadable
from pipeline.parallel import worker_count
from pipeline.sources.files import is_clutter
from pipeline.sources.parts import MAX_NESTING, too_deep

_MAX_CHUNK_BYTES = 2**31
_GROUP_FILES = (".zgroup", "zarr.json")
_ARRAY_FILES = (".zarray", "zarr.json")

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
        root = self._json("zarr.json")
        self.attributes: dict[str, Any] = (
            root.get("attributes", {}) if root else self._json(".zattrs")
        )
        self.described = dict(sorted(self._describe_arrays().items()))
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
        data = (
            self._zip.read(self._prefix + name) if self._zip else (self._path / name).read_bytes()
        )
        try:
            return dict(json.loads(data))
        except ValueError as error:
            raise Unreadable(
                "unreadable", f"Not JSON: {error}.", "Copy the store again.", name
            ) from None

    def _describe_arrays(self) -> dict[str, dict[str, Any]]:
        if self._zip:
            names = [
                name.removeprefix(self._prefix)
                for name in self._names
                if name.startswith(self._prefix)
            ]
        else:
            names = []
            for parent, folders, files in os.walk(self._path, followlinks=True):
                key = os.path.relpath(parent, self._path)
                if key.count("/") > MAX_NESTING:
                    raise too_deep(key)
                names += [f"{key}/{name}" for name in _ARRAY_FILES if name in files]
                if not set(files) & set(_GROUP_FILES):
                    folders.clear()
        names = [
            name
            for name in names
            if os.path.basename(name) in _ARRAY_FILES and not is_clutter(name.split("/")[0])
        ]
        described = {os.path.dirname(name): self._json(name) for name in names}
        return {
            key: description for key, description in described.items() if "shape" in description
        }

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
                raise Unreadable(
                    "unknown-codec",
                    f"{key} is pickled, and never unpickled.",
                    "Store it as numbers.",
                )
            for codec in re.findall(r'"id": "([^"]*)"', self._codecs(key)):
                _require_codec(key, codec)
            array = zarr.open_array(self._store, path=self._prefix + key, mode="r")
            if math.prod(array.chunks) * array.dtype.itemsize > _MAX_CHUNK_BYTES:
                raise Unreadable("limit-exceeded", f"A chunk of {key} exceeds 2 GB.", "Rechunk it.")
            self._arrays[key] = array
        return self._arrays[key]

    def missing_chunk(self, key: str, start: int, stop: int) -> str | None:
        """Zarr reads a missing chunk as its fill value, so a half-copied store looks fine."""
        array = self.array(key)
        grid = array.shards or array.chunks
        across = [
            range(-(-size // step)) for size, step in zip(array.shape[1:], grid[1:], strict=True)
        ]
        places = itertools.product(range(start // grid[0], -(-stop // grid[0])), *across)
        names = (f"{key}/{array.metadata.encode_chunk_key(place)}" for place in places)
        return next((name for name in names if not self._exists(name)), None)


def _require_codec(key: str, codec: str) -> None:
    if codec.startswith("imagecodecs_") and codec not in numcodecs.registry.codec_registry:
        from imagecodecs.numcodecs import register_codecs

        register_codecs(verbose=False)
    if codec not in (*numcodecs.registry.codec_registry, *numcodecs.registry.entries):
        problem = f"{key} is compressed with {codec}, which robomill cannot decode."
        raise Unreadable(
            "unknown-codec", problem, f"Rewrite it with Blosc, or set `drop: [{key}]`."
        )
