"""The catalog: every episode seen, with its status, the reason for that, and its split.

Episodes are never taken out of it. A rule leaves one out by filling in its status and reason, and
the first rule to do so settles both.
"""

import io
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from robomill.catalog.episode import CatalogEpisode, Place, place_of
from robomill.catalog.history import History, Missing, Pins
from robomill.catalog.identity import Identity
from robomill.catalog.source import IngestedSource, condensed
from robomill.core.digest import digest_of
from robomill.core.findings import Finding, counted
from robomill.core.runs import grouped
from robomill.ingest.labels import TAGS, tags_in

Status = Literal["kept", "quarantined", "excluded", "segmented", "filtered", "harmful", "duplicate"]

_BY_CHOICE = ("excluded", "segmented", "filtered")  # The findings of these episodes close no gate.


@dataclass(frozen=True, slots=True)
class CatalogRow:
    """One episode. The manual explains the columns."""

    id: str | None
    source: str
    recording: str
    episode: int
    embodiment: str
    task: str | None
    frames: int | None
    seconds: float | None
    success: bool | None
    metadata: str
    status: Status
    side: str | None
    codes: list[str]
    idle_share: float | None
    smoothness: float | None
    outlier: float | None
    state_lag: int | None
    video_lag: int | None
    episode_hash: str | None
    checksum: str | None
    reason: str | None = None
    disagreement: float | None = None
    reviewed: bool = False
    tags: list[str] = field(default_factory=list)
    segment_of: str | None = None


_MEASURES = dict.fromkeys(("idle_share", "smoothness", "outlier", "disagreement"), pa.float64())
_MEASURES |= dict.fromkeys(("state_lag", "video_lag"), pa.int64())
_TYPES = _MEASURES | {
    "episode": pa.int64(),
    "frames": pa.int64(),
    "seconds": pa.float64(),
    "success": pa.bool_(),
    "codes": pa.list_(pa.string()),
    "reviewed": pa.bool_(),
    "tags": pa.list_(pa.string()),
}
SCHEMA = pa.schema([(name, _TYPES.get(name, pa.string())) for name in CatalogRow.__annotations__])


class LeftOut(NamedTuple):
    status: Status
    reason: str


DROPPED = LeftOut("excluded", "the edits file drops it")
SEGMENTED = LeftOut("segmented", "its segments take its place")


class Marks(NamedTuple):
    """What the edits say of an episode, whether it is kept or not."""

    reviewed: bool = False
    tags: Sequence[str] = ()


_UNMARKED = Marks()


@dataclass
class Catalog:
    sources: list[IngestedSource]  # With the edits in place.
    known: list[Identity]  # One for each of `episodes`.
    history: History  # As it was before this run.
    missing: list[Missing]
    pins: Pins = field(init=False)  # Also of the sources that the settings no longer name.
    earlier_pins: Pins = field(default_factory=dict)  # Under the sources' present names.
    episodes: list[CatalogEpisode] = field(init=False)
    findings: list[Finding] = field(default_factory=list)  # Besides those of the sources.
    # By source: for each name in its settings that fits nothing, the finding that says so.
    unknown_names: dict[str, dict[str, Finding]] = field(init=False)
    # A place with no number stands for a whole recording.
    left_out: dict[Place, LeftOut] = field(default_factory=dict)
    marks: Mapping[Place, Marks] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.episodes = [episode for source in self.sources for episode in source.episodes]
        self.pins = dict(self.history.pins)
        self.unknown_names = {source.name: dict(source.unknown_names) for source in self.sources}

    def leave_out(self, places: Iterable[Place], status: Status, reason: str) -> None:
        left_out = LeftOut(status, reason)
        for place in places:
            self.left_out.setdefault(place, left_out)

    def is_set_aside(self, place: Place) -> bool:
        """Whether the user chose to leave it out."""
        found = self.left_out.get(place) or self.left_out.get((place[0], place[1], None))
        return found is not None and found.status in _BY_CHOICE

    def counts(self, finding: Finding) -> bool:
        source, recording, number, *segment = place_of(finding)
        return not self.is_set_aside((source, recording or finding.file, number, *segment))

    def kept(self, embodiment: str) -> list[CatalogEpisode]:
        names = {s.name for s in self.sources if s.settings.embodiment == embodiment}
        return [e for e in self.episodes if e.source in names and e.place not in self.left_out]

    @property
    def all_findings(self) -> list[Finding]:
        """Also those of the episodes that are set aside."""
        return [*(f for source in self.sources for f in source.findings), *self.findings]

    @property
    def decided_before(self) -> set[str]:
        """Names whose drop or cut the sources have behind them, being robomill's own output."""
        ours = {own.recorded.place[:2] for own in self.known if own.recorded.record.earlier_id}
        recordings = ((s.name, *pair) for s in self.sources for pair in s.recordings.items())
        return {n for *at, own in recordings if tuple(at) in ours for n in own.lineage.decided}

    def decided_after(self, now: Collection[str]) -> set[str]:
        """With those made `now`. A mark of steps, "name:digest", must hold for all copies."""
        before, given = self.decided_before, {mark.partition(":")[0] for mark in now if ":" in mark}
        marks = grouped((mark for mark in before if ":" in mark), lambda m: m.partition(":")[0])
        wanted, sources = marks.keys() - given, {source.name: source for source in self.sources}
        for own in self.known if wanted else ():
            episode = own.recorded
            done = sources[episode.source].recordings[episode.recording].lineage.decided
            for name in own.answers_to(wanted, ()) if episode.place not in self.left_out else ():
                if not (episode.record.earlier_id and set(marks[name]) <= set(done)):
                    before = before - set(marks[name]) | {f"{name}:mixed"}
        return {*now, *before}

    def considered(self, source: IngestedSource) -> IngestedSource:
        """The source as it is judged and reported: without what is set aside."""
        reasons = Counter(
            left_out.reason
            for place, left_out in self.left_out.items()
            if place[0] == source.name and place[2] is not None and left_out.status in _BY_CHOICE
        )
        view = replace(source, findings=list(filter(self.counts, source.findings)))
        if reasons:
            view.episodes = [e for e in source.episodes if not self.is_set_aside(e.place)]
        view.findings = condensed(view)
        # What would have been done to a bad episode is beside the point, unless all are bad.
        faulty = {place_of(finding) for finding in view.findings if finding.is_error}
        sound = [e for e in view.episodes if e.layout and e.place not in faulty]
        notes = [e.part_notes[at] for e in sound or view.episodes for at in e.record.notes]
        notes += source.notes
        if takes := reasons.pop(SEGMENTED.reason, 0):
            notes.append(f"The edits file splits {counted(takes, 'episode')} into segments.")
        notes += [f"Left out {counted(n, 'episode')}: {why}." for why, n in reasons.items()]
        view.notes = list(dict.fromkeys(notes))
        return view

    def table(self, sides: Mapping[Place, str], more: Sequence[Finding] = ()) -> pa.Table:
        """`more` are further findings for the column `codes`."""
        codes: dict[Place, dict[str, None]] = {}
        for finding in sorted([*self.all_findings, *more], key=lambda f: not f.is_error):
            codes.setdefault(place_of(finding), {})[finding.code] = None
        embodiments = {source.name: source.settings.embodiment for source in self.sources}
        episodes = self.episodes
        records, places = [e.record for e in episodes], [e.place for e in episodes]
        states = [self.left_out.get(place) for place in places]
        contents = ([r.checksum, r.pictures, r.success, r.metadata] for r in records)
        marks = [self.marks.get(place, _UNMARKED) for place in places]
        columns: dict[str, Iterable[Any]] = {
            "id": (record.id for record in records),
            "source": (episode.source for episode in episodes),
            "recording": (episode.recording for episode in episodes),
            "episode": (episode.number for episode in episodes),
            "embodiment": (embodiments[episode.source] for episode in episodes),
            "task": (record.tasks[0] if record.tasks else None for record in records),
            "frames": (record.length or None for record in records),
            "seconds": (record.length / record.fps if record.fps else None for record in records),
            "success": (record.success for record in records),
            "metadata": (record.metadata for record in records),
            "status": (state.status if state else "kept" for state in states),
            "reason": (state and state.reason for state in states),
            "side": map(sides.get, places),
            "codes": (list(codes.get(place, ())) for place in places),
            "episode_hash": (record.hash or None for record in records),
            "checksum": (digest_of(content) if content[0] else None for content in contents),
            "reviewed": (own.reviewed for own in marks),
            "tags": (_tags(r.metadata, own.tags) for r, own in zip(records, marks, strict=True)),
            "segment_of": (own.take and own.take.id for own in self.known),
        }
        columns |= {name: [getattr(e.measures, name) for e in episodes] for name in _MEASURES}
        return pa.table([pa.array(list(columns[f.name]), f.type) for f in SCHEMA], schema=SCHEMA)


def _tags(metadata: str, given: Sequence[str]) -> Sequence[str]:
    if f'"{TAGS}"' not in metadata:
        return given
    return list(dict.fromkeys([*tags_in(json.loads(metadata)), *given]))


def as_rows(table: pa.Table) -> list[CatalogRow]:
    return [CatalogRow(**row) for row in table.to_pylist()]


def parquet_bytes(table: pa.Table) -> bytes:
    data = io.BytesIO()
    pq.write_table(table, data)
    return data.getvalue()
