"""The arrays of a store, as parts of an episode."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from robomill.core.findings import Unreadable
from robomill.core.settings import Source
from robomill.sources import arrays
from robomill.sources.images import is_image
from robomill.sources.parts import Parts
from robomill.sources.plain import NotPlain, refuse_many_values
from robomill.sources.recording import Recording
from robomill.sources.zarr.store import Store

_PICKLED = "which is pickled; robomill never unpickles"


class ZarrRecording(Recording):
    jpegs: Collection[str] = ()  # The keys that the store declares as such.

    def __init__(self, path: Path, source: Source, store: Store) -> None:
        self.store = store
        super().__init__(path, source)
        self.callback(store.close)

    def add_rows(self, parts: Parts, key: str, start: int, vectors: Sequence[str]) -> None:
        """`vectors` are the keys of the state and the action."""
        # Before the array is opened, so that `drop` gets round an unknown codec.
        if key not in vectors and not parts.is_wanted(key, self.drops(key, as_camera=True)):
            return
        if self.store.holds_objects(key) and key not in vectors:
            parts.lose(key, _PICKLED, "Store it as numbers or text.")
            return
        with parts.attempting(key):
            array, stop = self.store.array(key), start + parts.count
            is_camera = is_image(array.shape[1:], array.dtype, key) or key in self.jpegs
            if not parts.is_wanted(key, is_camera):
                return
            if (rows := self.store.rows(key)) < stop:
                problem = f"{key} has {rows} rows; the episode ends at row {stop}."
                raise Unreadable("length-mismatch", problem)
            self.require_chunks(parts, key, range(start, stop), is_camera or key in vectors)
            is_encoded = key in self.jpegs or arrays.holds_image_files(array, start)
            if parts.is_wanted(key, is_camera or is_encoded):
                arrays.add_rows(parts, key, array, start, is_encoded)

    def require_chunks(
        self, parts: Parts, key: str, rows: range, is_essential: bool = False
    ) -> None:
        if rows and (chunk := self.store.missing_chunk(key, rows.start, rows.stop)):
            # Zarr stores no chunk that is all zeros, so an extra array that is unused has none.
            is_unused = not (is_essential or self.wants(key) or self.store.has_chunks(key))
            if not (is_unused or self.source.allow_missing_chunks):
                raise arrays.unwritten(f"A chunk of {key} is missing", chunk)
            parts.note(f"Chunks of {key} are absent, and are read as its fill value.")

    def add_constant(self, parts: Parts, key: str, row: int | None = None) -> None:
        """Add an array, or one row of it, as a value of the whole episode."""

        def read() -> Any:
            if self.store.holds_objects(key):
                raise NotPlain(_PICKLED, True)
            refuse_many_values(math.prod(self.store.described[key]["shape"][row is not None :]))
            try:
                array = self.store.array(key)
            except Unreadable:
                raise NotPlain("whose chunks robomill cannot decode", True) from None
            rows = range(self.store.rows(key)) if row is None else range(row, row + 1)
            self.require_chunks(parts, key, rows)
            return array[...] if row is None else np.asarray(array[row : row + 1])[0]

        with parts.attempting(key):
            parts.add_value(key, read, key.removeprefix("meta/"))

    def add_the_rest_of_the_store(self, parts: Parts) -> None:
        for key, value in self.store.inner_attributes.items():
            if not self.drops(key.partition("@")[0]):
                parts.add_attribute(key, value)
        for key in self.store.strays:
            remedy = "If it is an array that lost its description, copy the store again."
            parts.lose(key, "which lies in the store but is not an array", remedy)
