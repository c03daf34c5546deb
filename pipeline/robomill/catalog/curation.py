"""The setting `curate`: leave out the episodes that harm training, and count them."""

from collections.abc import Collection
from dataclasses import dataclass

from robomill.catalog.episode import Place, place_of
from robomill.catalog.table import Catalog
from robomill.core.findings import Finding, certain_transforms
from robomill.core.runs import grouped


@dataclass(frozen=True)
class Curation:
    """Counts of episodes, without those that are left out for another reason."""

    episodes: int
    harmful: int
    left_out: int  # Of the harmful.
    correctable: int  # Likewise.
    corrected: int  # These are harmful no longer.
    unjudged: int  # They have too few peers.


def _harm(catalog: Catalog) -> dict[Place, list[Finding]]:
    return grouped((finding for finding in catalog.all_findings if finding.is_harmful), place_of)


def leave_out_harmful(catalog: Catalog, kept_by_hand: Collection[Place]) -> None:
    for place, (first, *_) in _harm(catalog).items():
        if place not in kept_by_hand:
            catalog.leave_out([place], "harmful", f"{first.code}: {first.problem}")


def curation_of(catalog: Catalog) -> Curation:
    gone = {place for place, why in catalog.left_out.items() if why.status != "harmful"}
    episodes = [episode for episode in catalog.episodes if episode.place not in gone]
    harm = {place: own for place, own in _harm(catalog).items() if place not in gone}
    corrected = {place for source in catalog.sources for place in source.corrections}
    return Curation(
        len(episodes),
        len(harm),
        len(harm.keys() & catalog.left_out.keys()),
        sum(all(map(certain_transforms, own)) for own in harm.values()),
        len(corrected - gone - harm.keys()),
        sum(e.measures.disagreement is None and e.place not in harm for e in episodes),
    )
