"""An episode's columns out of its data file, as info.json and the settings call for them."""

import contextlib
import functools
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from robomill.core.columns import dtype_name, is_numeric, shape_and_type, to_column, to_numpy
from robomill.core.episode import ACTION, FRAME_INDEX, STATE, TIMESTAMP
from robomill.core.findings import Finding, Unreadable, errors_in, listed
from robomill.core.fixes import dropping
from robomill.sources.lerobot.datafile import DataFile
from robomill.sources.lerobot.language import is_language
from robomill.sources.lerobot.metadata import Feature, Info
from robomill.sources.lerobot.values import plain_column
from robomill.sources.parts import ways_round
from robomill.sources.recording import Recording, is_dropped

INDEX_COLUMNS = (TIMESTAMP, FRAME_INDEX, "episode_index", "index", "task_index")
OPENPI_KEYS = {ACTION: "actions", STATE: "state"}
_ESSENTIAL = (*OPENPI_KEYS, *OPENPI_KEYS.values(), *INDEX_COLUMNS)


@dataclass
class Draft:
    """An episode while it is being read."""

    count: int
    columns: dict[str, pa.Array] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unread: list[str] = field(default_factory=list)
    language: dict[str, pa.Array] = field(default_factory=dict)  # Those columns, as stored.

    def drop(self, key: str, why: str) -> None:
        self.notes.append(f"Dropped {key}, {why}.")
        self.unread.append(key)

    def remark(self, code: str, key: str, problem: str) -> None:
        self.findings.append(Finding(code, problem, feature=key, grade="note"))


class ColumnReader:
    def __init__(self, recording: Recording, info: Info) -> None:
        self._recording, self._source, self._features = recording, recording.source, info.features
        self._batch: pa.RecordBatch | None = None
        self._whole: Draft | None = None  # The converted batch, unless it has errors.

    def forget(self) -> None:
        """It and its recording refer to each other, so its rows would wait for the collector."""
        self._batch = self._whole = None

    def read(self, file: DataFile, start: int, stop: int) -> Draft:
        """Convert all decoded rows at once, or after an error by episode, so it fails alone."""
        pieces = list(file.rows(start, stop))
        if len(pieces) == 1 and file.batch is not self._batch:
            self._batch, self._whole = file.batch, None
            with contextlib.suppress(Unreadable):
                whole = self._converted(file.batch)
                self._whole = None if errors_in(whole.findings) else whole
        if len(pieces) > 1 or self._whole is None:
            return self._converted(pa.concat_batches(pieces))
        whole, first, count = self._whole, start - file.batch_start, stop - start
        columns = {key: column.slice(first, count) for key, column in whole.columns.items()}
        language = {key: column.slice(first, count) for key, column in whole.language.items()}
        return Draft(count, columns, [*whole.findings], [*whole.notes], [*whole.unread], language)

    def _converted(self, stored: pa.RecordBatch) -> Draft:
        draft, keys, untyped = Draft(len(stored)), stored.schema.names, []
        for key, raw in zip(keys, stored.columns, strict=True):
            if why := self._why_skipped(key, raw.type):
                draft.drop(key, why)
                continue
            if is_language(key, raw.type):
                draft.language[key] = raw
                continue
            try:
                column = plain_column(key, raw)
            except Unreadable as error:
                if key in _ESSENTIAL or self._recording.needs(key):
                    error.others = draft.findings
                    raise
                draft.findings.append(replace(error.finding, feature=key, fixes=ways_round(key)))
                continue
            if column is None:
                why = f"because LeRobot has no tensor of {raw.type}"
                self._refuse_keep(key, why)
                draft.drop(key, why)
                untyped.append(key)
            elif key not in INDEX_COLUMNS:
                draft.columns[key] = _as_declared(draft, key, column, self._features.get(key))
            elif is_numeric(column.type) and not column.type.num_fields:
                draft.columns[key] = column
            else:
                problem = f"{key} is stored as {raw.type}, not as one number in each row."
                raise Unreadable("shape-mismatch", problem, "Correct the data file.")
        if untyped:
            problem = f"Not read, being neither numbers nor text: {listed(untyped)}."
            fixes = (dropping("If they are not needed, do without them", *untyped),)
            draft.findings.append(Finding("data-unread", problem, fixes=fixes))
        self._name_the_absent(draft, keys)
        return draft

    def _name_the_absent(self, draft: Draft, keys: list[str]) -> None:
        for key in INDEX_COLUMNS:
            self._refuse_keep(key, "because the output has one of its own")
            if key not in keys:
                problem = f"There is no {key} column; it is derived from the order of the rows."
                draft.remark("column-missing", key, problem)
        for key, feature in self._features.items():
            if key not in (*keys, *INDEX_COLUMNS) and feature.dtype not in ("video", "image"):
                self._refuse_keep(key, "because it is declared but not stored")
                problem = f"{key} is declared in info.json but not stored, and is left out."
                draft.remark("metadata-differs", key, problem)
                draft.unread.append(key)

    def _why_skipped(self, key: str, kind: pa.DataType) -> str | None:
        source, feature = self._source, self._features.get(key)
        if key in (*INDEX_COLUMNS, source.task_key) or key in source.named_keys:
            return None
        if is_dropped(source, key, self._recording.column_name(key)):
            return "as `drop` says"
        is_essential = key in _ESSENTIAL or key in source.rename
        if feature and feature.has_open_width and pa.types.is_nested(kind) and not is_essential:
            return "because it is declared with no fixed width; `keep` carries it"
        return None

    def _refuse_keep(self, key: str, why: str) -> None:
        if key in self._source.keep:
            problem = f"`keep` names {key}, which cannot be carried, {why}."
            raise Unreadable("setting-wrong", problem, "Remove it from `keep`.")


def _as_declared(draft: Draft, key: str, column: pa.Array, feature: Feature | None) -> pa.Array:
    """LeRobot casts floats to the declared type and so do we. Nothing is cut to an integer."""
    shape, leaf = shape_and_type(column.type)
    remark = functools.partial(draft.remark, "metadata-differs", key)
    if feature is None:
        remark(f"{key} is stored but not declared in info.json; it is carried along.")
    elif dtype_name(leaf) != feature.dtype:
        remark(f"{key} is declared as {feature.dtype} and stored as {dtype_name(leaf)}.")
        if feature.dtype in ("float32", "float64") and is_numeric(column.type):
            with np.errstate(over="ignore"):
                return to_column(to_numpy(column).astype(feature.dtype))
    elif list(shape or [1]) != (feature.shape or [1]) and not feature.has_open_width:
        remark(f"{key} is declared as {feature.shape} and stored as {list(shape or [1])}.")
    return column
