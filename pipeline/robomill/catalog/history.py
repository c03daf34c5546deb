"""What a project remembers of every episode that it has seen, and knowing one again.

An id changes with the keys that are read, and a number when others are deleted. Edits, exclusions
and the split follow the episode through both.
"""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from robomill.catalog import likeness
from robomill.catalog.episode import CatalogEpisode
from robomill.catalog.identity import Identity, reading_of
from robomill.catalog.source import IngestedSource
from robomill.core.errors import RobomillError
from robomill.ingest.sketches import FIGURES
from robomill.store.records import replacing, sync

# By source and entry of `exclude_episodes`: the ids that it meant when it was first applied.
Pins = dict[str, dict[str, list[str]]]

_TEXT, _TEXTS = pa.string(), pa.list_(pa.string())
_SCHEMA = pa.schema(
    {
        **dict.fromkeys(("id", "spot", "source", "recording", "reading", "origin"), _TEXT),
        **dict.fromkeys(("names", "hashes"), _TEXT),  # JSON: the recorded length under each.
        **dict.fromkeys(("number", "length", "action_width", "since"), pa.int64()),
        "sketch": pa.binary(),
        "video_marks": _TEXTS,
        "suspects": _TEXTS,  # Null until the episode has been missed.
    }
)
_MOST_SUSPECTS = 20
_ROWS_AT_A_TIME = 5000


@dataclass(frozen=True)
class Missing:
    """An episode that is remembered, and that no source has now."""

    row: int
    label: str
    names: set[str]
    # Episodes that came as it went, and may be the same. None while its recording is unreadable.
    suspects: list[str] | None


@dataclass
class History:
    table: pa.Table = field(default_factory=_SCHEMA.empty_table)
    pins: Pins = field(default_factory=dict)

    @classmethod
    def of(cls, rows: Iterable[Mapping[str, Any]], pins: Pins) -> Self:
        """Each row needs only its `id`."""
        return cls(pa.Table.from_pylist(list(rows), _SCHEMA), pins)

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with pq.ParquetFile(path) as file:
                return cls(file.read(), json.loads(file.schema_arrow.metadata[b"pins"]))
        except pa.ArrowException:
            raise RobomillError(f"{path} is damaged. Restore or remove it.") from None

    @cached_property
    def _columns(self) -> dict[str, list[Any]]:
        names = ["id", "spot", "length", "origin", "since", "names", "hashes"]
        return dict(self.table.select(names).to_pydict())

    @cached_property
    def _rows(self) -> dict[str, list[int]]:
        """By id, and by spot."""
        rows: dict[str, list[int]] = {}
        for name in ("id", "spot"):
            for row, key in enumerate(self._columns[name]):
                rows.setdefault(key, []).append(row)
        return rows

    def has_seen(self, source: str) -> bool:
        return source in pc.unique(self.table["source"]).to_pylist()

    def recognise(
        self, sources: Sequence[IngestedSource], known: Sequence[Identity], others: Sequence[str]
    ) -> list[Missing]:
        """Give the episodes their past. `others` are the sources that are not looked at."""
        rows, elsewhere = self._rows, pc.is_in(self.table["source"], pa.array(others, _TEXT))
        unclaimed = ~np.array(elsewhere, bool)
        for identity in known:
            keys = (identity.id, identity.spot) if identity.id else ()
            for row in dict.fromkeys(row for key in keys for row in rows.get(key, ())):
                self._pass_on(row, identity)
                unclaimed[row] = False
        places = np.flatnonzero(unclaimed)
        absent = dict(zip(places.tolist(), self.table.take(places).to_pylist(), strict=True))
        return list(self._missing(absent, sources, known)) if absent else []

    def _pass_on(self, row: int, identity: Identity) -> None:
        old = self._columns
        identity.is_new = False
        if old["names"][row] or old["id"][row] != identity.id:
            length = old["length"][row] or identity.length
            identity.add_names({old["id"][row]: length} | json.loads(old["names"][row] or "{}"))
        if old["hashes"][row]:
            identity.hashes = json.loads(old["hashes"][row]) | dict(identity.hashes)
        if old["origin"][row] and (old["since"][row], old["origin"][row]) < identity.seniority:
            identity.since, identity.origin = old["since"][row], old["origin"][row]

    def _missing(
        self,
        absent: dict[int, Mapping[str, Any]],
        sources: Sequence[IngestedSource],
        known: Sequence[Identity],
    ) -> Iterator[Missing]:
        new = [identity for identity in known if identity.is_new and identity.id]
        alike = _alike(absent, new)
        for row in list(_unambiguous(alike, absent)):
            for identity in alike[row]:
                self._pass_on(row, identity)
            del absent[row]
        successors = _Successors(sources, [identity for identity in new if identity.is_new])
        back = self._back(sources)
        for row, entry in absent.items():
            suspects = entry["suspects"]
            is_back = (entry["source"],) in back or (entry["source"], entry["recording"]) in back
            if (suspects is None or is_back) and not successors.is_unreadable(entry):
                suspects = list(dict.fromkeys([*successors.of(entry), *(suspects or ())]))
            if row in alike:
                suspects = [*(suspects or ()), *(str(identity.id) for identity in alike[row])]
            names = {entry["id"], *json.loads(entry["names"] or "{}")}
            names.update(json.loads(entry["hashes"] or "{}"))
            label = f"episode {entry['number']} of {entry['recording']}"
            yield Missing(row, label, names, suspects and suspects[:_MOST_SUSPECTS])

    def _back(self, sources: Sequence[IngestedSource]) -> set[tuple[str, ...]]:
        """The sources, and the recordings of several episodes, that were away and are here."""
        present, missed = Counter[tuple[str, ...]](), Counter[tuple[str, ...]]()
        columns = self.table.select(["source", "recording", "suspects"]).to_pydict()
        for source, recording, suspects in zip(*columns.values(), strict=True):
            (present if suspects is None else missed).update([(source,), (source, recording)])
        here: list[tuple[str, ...]] = [(s.name,) for s in sources if missed[s.name,]]
        here += [(s.name, n) for s in sources for n in s.recordings if missed[s.name, n] > 1]
        return {place for place in here if not present[place]}

    def write(
        self,
        path: Path,
        sources: Sequence[IngestedSource],
        known: Sequence[Identity],
        missing: Sequence[Missing],
        pins: Pins,
        run: int | None,
    ) -> None:
        """`run` is the number of this run, if it passed."""
        known, readings = [identity for identity in known if identity.id], _readings(sources)
        lots = (known[at : at + _ROWS_AT_A_TIME] for at in range(0, len(known), _ROWS_AT_A_TIME))
        present = [_table_of(lot, readings, run) for lot in lots]
        gone = self.table.take(pa.array([own.row for own in missing], pa.int64()))
        suspects = pa.array([own.suspects for own in missing], _TEXTS)
        gone = gone.set_column(_SCHEMA.get_field_index("suspects"), "suspects", suspects)
        table = pa.concat_tables([*present, gone.cast(_SCHEMA)])
        if pins != self.pins or not path.exists() or not table.equals(self.table.cast(_SCHEMA)):
            with replacing(path) as partial:
                table = table.replace_schema_metadata({"pins": json.dumps(pins)})
                pq.write_table(
                    table, partial, compression="none", use_dictionary=False, write_statistics=False
                )
                sync(partial)


def _table_of(known: Sequence[Identity], readings: Mapping[str, str], run: int | None) -> pa.Table:
    episodes = [identity.recorded for identity in known]
    looks = list(likeness.likenesses_of(episodes))
    since = [run if own.since is None else own.since for own in known]
    columns: dict[str, list[Any]] = {
        "since": since,
        "origin": [None if n is None else i.origin for i, n in zip(known, since, strict=True)],
        "names": [json.dumps(own.names) if own.names else None for own in known],
        "hashes": [json.dumps(own.hashes) if own.hashes else None for own in known],
        "reading": [readings[episode.source] for episode in episodes],
        "action_width": [look.action_width for look in looks],
        "sketch": [look.sketch.tobytes() for look in looks],
        "video_marks": [look.video_marks for look in looks],
        "suspects": [None] * len(known),
    }
    for name in ("id", "spot", "length"):
        columns[name] = [getattr(identity, name) for identity in known]
    for name in ("source", "recording", "number"):
        columns[name] = [getattr(episode, name) for episode in episodes]
    return pa.table(columns, _SCHEMA)


def _readings(sources: Sequence[IngestedSource]) -> dict[str, str]:
    return {s.name: reading_of(s.settings.model_dump(mode="json")) for s in sources}


def _alike(
    absent: Mapping[int, Mapping[str, Any]], new: Sequence[Identity]
) -> dict[int, list[Identity]]:
    """By the row of an absent episode: the new ones that have its motion or its video."""
    lengths = {identity.length for identity in new}
    rows = [row for row, entry in absent.items() if entry["sketch"] and entry["length"] in lengths]
    if not rows:
        return {}
    looks = [_likeness(absent[row]) for row in rows]
    looks += likeness.likenesses_of([identity.recorded for identity in new])
    pairs: set[likeness.Pair] = set()
    for find in (likeness.same_columns, likeness.rounded_copies, likeness.same_videos):
        pairs.update((min(pair), max(pair)) for pair in find(looks))
    alike: dict[int, list[Identity]] = {}
    for one, other in sorted(pairs):
        if one < len(rows) <= other:
            alike.setdefault(rows[one], []).append(new[other - len(rows)])
    return alike


def _likeness(entry: Mapping[str, Any]) -> likeness.Likeness:
    sketch = np.frombuffer(entry["sketch"], np.float32).reshape(-1, FIGURES)
    return likeness.Likeness(entry["length"], sketch, entry["action_width"], entry["video_marks"])


def _unambiguous(
    alike: Mapping[int, Sequence[Identity]], absent: Mapping[int, Mapping[str, Any]]
) -> Iterator[int]:
    """Replays of one action are alike too, and nothing says which became which."""
    pairs = {(absent[row]["spot"], own.spot) for row, new in alike.items() for own in new}
    olds, news = Counter(old for old, _ in pairs), Counter(new for _, new in pairs)
    for row, new in alike.items():
        if olds[absent[row]["spot"]] == news[new[0].spot] == 1:
            yield row


class _Successors:
    """New episodes that stand where a missing one stood, or are read with other keys than it."""

    def __init__(self, sources: Sequence[IngestedSource], new: Sequence[Identity]) -> None:
        self._sources = {source.name: source for source in sources}
        self._readings = _readings(sources)
        self._unreadable: set[tuple[object, ...]] = {
            (source.name, finding.recording)
            for source in sources
            for finding in source.findings
            if finding.is_error and finding.episode is None
        }
        self._unreadable |= {e.place[:2] for s in sources for e in s.episodes if not e.record.id}
        self._takes = {  # By the name of a part.
            (source.name, part): recording.name
            for source in sources
            for recording in source.files.recordings
            for part in recording.parts()
            if source.settings.join_parts
        }
        self._at: dict[tuple[object, ...], list[str]] = {}
        for identity in new:
            for key in (self._key(identity.recorded), (identity.recorded.source,)):
                self._at.setdefault(key, []).append(str(identity.id))

    def _key(self, episode: CatalogEpisode) -> tuple[object, ...]:
        is_numbered = self._sources[episode.source].recordings[episode.recording].info.numbered
        return episode.place if is_numbered else episode.place[:2]

    def _recording(self, entry: Mapping[str, Any]) -> str:
        return self._takes.get((entry["source"], entry["recording"]), str(entry["recording"]))

    def is_unreadable(self, entry: Mapping[str, Any]) -> bool:
        places = {(entry["source"], self._recording(entry)), (entry["source"], None)}
        return bool(places & self._unreadable)

    def of(self, entry: Mapping[str, Any]) -> list[str]:
        source, recording = entry["source"], self._recording(entry)
        keys: list[tuple[object, ...]] = [(source, recording, entry["number"]), (source, recording)]
        names = [source] if source in self._readings else self._readings  # It may be renamed.
        keys += [(name,) for name in names if self._readings[name] != entry["reading"]]
        found = (id_ for key in keys for id_ in self._at.get(key, ())[:_MOST_SUSPECTS])
        return list(dict.fromkeys(found))
