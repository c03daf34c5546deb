"""All the names that robomill has shown for an episode, now or earlier."""

import sys
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from types import MappingProxyType
from typing import Any

from robomill.catalog.episode import CatalogEpisode
from robomill.catalog.source import IngestedSource
from robomill.core.digest import digest_of
from robomill.core.runs import grouped
from robomill.ingest.identity import motion_of
from robomill.ingest.records import EpisodeRecord
from robomill.sources.lineage import SAME_FRAMES, FrameMap

# The recorded length for which a name's frames are known. As a list, also how many of those frames
# come before the name's first.
Extent = int | list[int]

_NONE: Mapping[str, Any] = MappingProxyType({})  # Shared, as most episodes have no other name.
_DECIDE_THE_ID = (
    "state", "action", "names", "table", "reader", "drop", "fps", "time_key", "clock", "last_step",
    "episode_key",
)  # fmt: skip


@dataclass(slots=True)
class Identity:
    recorded: CatalogEpisode  # Before any edit.
    spot: str  # Where it lies in which content, whatever keys are read.
    origin: str | None  # The name by which its split is drawn.
    since: int | None = None  # The first run that it passed in, counted from 0.
    is_new: bool = True
    # Its other ids, and the starts of its hashes, each with the recorded length that goes with it.
    names: Mapping[str, Extent] = field(default_factory=lambda: _NONE)
    hashes: Mapping[str, int] = field(default_factory=lambda: _NONE)
    # The episodes that robomill made it from.
    ancestors: Mapping[str, FrameMap] = field(default_factory=lambda: _NONE)
    take: "Identity | None" = None  # Of a segment, whose frames count as the take's do.

    @property
    def id(self) -> str | None:
        return self.recorded.record.id

    @property
    def length(self) -> int:
        return self.recorded.record.recorded_length

    @property
    def is_joined(self) -> bool:
        shard = self.recorded.part.shard
        return shard.recipe.source.join_parts and len(shard.files.parts()) > 1

    @property
    def seniority(self) -> tuple[int, str]:
        """Lowest for the episode whose split its relatives follow."""
        return sys.maxsize if self.since is None else self.since, self.origin or ""

    @property
    def other_ids(self) -> dict[str, FrameMap]:
        return {**self.ancestors, **self._frame_maps(self.names)}

    @property
    def descent(self) -> dict[str, FrameMap]:
        """All its ids, after those of its take."""
        earlier = self.take.descent if self.take else {}
        return earlier | self.other_ids | {str(self.id): SAME_FRAMES}

    def _frame_maps(self, extents: Mapping[str, Extent]) -> dict[str, FrameMap]:
        pairs = {name: (own, 0) if isinstance(own, int) else own for name, own in extents.items()}
        return {
            name: (-gained, 1) if n == self.length else None for name, (n, gained) in pairs.items()
        }

    def add_names(self, lengths: Mapping[str, Extent]) -> None:
        if added := {name: length for name, length in lengths.items() if name != self.id}:
            self.names = dict(sorted({**added, **self.names}.items()))

    def add_hash(self, written: EpisodeRecord) -> None:
        """Frames under a hash count as they were written, which may not be as recorded."""
        if written.hash and (name := motion_of(written.hash)) != self.id:
            is_aligned = (written.first_row, written.stretch) == SAME_FRAMES
            self.hashes = dict(sorted({**self.hashes, name: self.length * is_aligned}.items()))

    def answers_to(self, wanted: Collection[str], ids: Collection[str]) -> dict[str, FrameMap]:
        """Its own id comes last. A hash gives way to an episode that has it as its id."""
        if self.id not in wanted and not (self.names or self.hashes or self.ancestors):
            return {}
        hashes = {name: n for name, n in self.hashes.items() if name not in ids}
        names = {**self._frame_maps(hashes), **self.other_ids, self.id or "": SAME_FRAMES}
        return {name: frames for name, frames in names.items() if name in wanted}


def short_name(name: str) -> str:
    """A whole `episode_hash` names its episode as its first half does."""
    return motion_of(name.lower()) if len(name) == 32 else name.lower()


def reading_of(source: Mapping[str, Any]) -> str:
    """Digest those of a source's settings, given as JSON, that decide the ids."""
    apart = ["apart"] * (source.get("join_parts") is False)
    return digest_of([*(source.get(key) for key in _DECIDE_THE_ID), *apart])[:16]


def identities_of(source: IngestedSource) -> Iterator[Identity]:
    """What the source itself says of its episodes."""
    counts: Counter[object] = Counter()
    for episode in source.episodes:
        record, recording = episode.record, source.recordings[episode.recording]
        # Counted within a split, since `splits` may choose which of them are read.
        counts[key := (episode.recording, record.splits)] += 1
        reader = source.settings.reader and recording.shard.recipe.code[source.settings.reader].key
        spot = f"{recording.fingerprint}/{reader or ''}/{' '.join(record.splits)}/{counts[key]}"
        spot += "" if source.settings.join_parts else "/apart"
        identity = Identity(episode, spot, record.id)
        if record.earlier_id and record.id:
            ancestors = recording.lineage.names_of(record.earlier_id)
            identity.origin = next(iter(ancestors), record.id)
            identity.ancestors = {n: own for n, own in ancestors.items() if n != record.id} or _NONE
        identity.add_hash(record)
        yield identity


def share_names(known: Sequence[Identity]) -> None:
    """A recording that two sources read with other keys has each episode under two ids."""
    readable = [identity for identity in known if identity.id]
    for key in map(attrgetter, ("spot", "id")):
        counts = Counter(map(key, readable))
        for group in grouped((own for own in readable if counts[key(own)] > 1), key).values():
            names = {
                n: k for own in group for n, k in {str(own.id): own.length, **own.names}.items()
            }
            for identity in group:
                identity.add_names(names)
