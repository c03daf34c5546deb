"""The kept episodes of one embodiment, as a writer is given them."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from robomill.catalog.action_types import action_meaning
from robomill.catalog.episode import CatalogEpisode
from robomill.catalog.identity import short_name
from robomill.catalog.table import Catalog
from robomill.core.digest import digest_of
from robomill.core.episode import ACTION
from robomill.core.layout import Layout, widened
from robomill.core.settings.schema import Ranges
from robomill.sources.lineage import FrameMap, Lineage


@dataclass(frozen=True)
class Selection:
    episodes: list[CatalogEpisode]
    layout: Layout
    action_range: Ranges
    robot_type: str | None
    lineage: Lineage

    @cached_property
    def key(self) -> str:
        """Depends on what the episodes hold and are called, and not on where they lie."""
        members = [
            (*e.place, r.id, r.hash, r.checksum, r.pictures, r.splits, r.success, r.metadata)
            for e in self.episodes
            for r in [e.record]
        ]
        annotations = [episode.record.annotations for episode in self.episodes]
        return digest_of(members, annotations, self.layout, self.action_range, self.robot_type)

    def of(self, numbers: Sequence[int]) -> Self:
        return replace(self, episodes=[self.episodes[number] for number in numbers])


def selection_of(catalog: Catalog, embodiment: str, decided: Collection[str]) -> Selection:
    """`decided` are the names that have a drop or a cut."""
    episodes = catalog.kept(embodiment)
    sources = {s.name: s for s in catalog.sources if s.settings.embodiment == embodiment}
    layouts = {id(episode.layout): episode.layout for episode in episodes if episode.layout}
    robots = (r.info.robot_type for s in sources.values() for r in s.recordings.values())
    layout = functools.reduce(widened, layouts.values())
    action = replace(layout.columns[ACTION], meaning=action_meaning(episodes))
    return Selection(
        episodes,
        replace(layout, columns=layout.columns | {ACTION: action}),
        sources[episodes[0].source].recordings[episodes[0].recording].stored_range,
        next(filter(None, robots), None),
        Lineage(decided=tuple(sorted(decided)), names=_names(catalog, sources, decided)),
    )


def _names(
    catalog: Catalog, sources: Collection[str], decided: Collection[str]
) -> dict[str, dict[str, FrameMap]]:
    names: dict[str, dict[str, FrameMap]] = {}
    plain, wanted = set(), set(map(short_name, decided))
    ids = {known.id or "" for known in catalog.known} if wanted else set()
    for known, episode in zip(catalog.known, catalog.episodes, strict=True):
        record, id_ = episode.record, str(known.id)
        if episode.source not in sources or episode.place in catalog.left_out:
            continue
        # A decided name that no episode has passes for one that was dropped, so hashes count too.
        take = known.take or known
        hashes = {} if wanted.isdisjoint(take.hashes) else take.answers_to(wanted, ids)
        has_others = known.names or known.ancestors or known.take or hashes
        if not (has_others or record.first_row or record.stretch != 1):
            plain.add(id_)
            continue
        maps = {known.origin or id_: None} | hashes | known.descent
        own = {
            name: frames and (frames[0] + frames[1] * record.first_row, frames[1] * record.stretch)
            for name, frames in maps.items()
        }
        # Copies that are cut differently share an id, and no map fits both.
        names[id_] = own if names.get(id_, own) == own else dict.fromkeys(own)
    return {id_: dict.fromkeys(own) if id_ in plain else own for id_, own in names.items()}
