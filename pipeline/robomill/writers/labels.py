"""What a dataset calls the split of each episode. A validation episode is never `train`."""

from collections.abc import Mapping, Sequence
from functools import cache

from robomill.catalog.splits import rules_of_sources
from robomill.catalog.verdict import Verdict
from robomill.core.digest import STAGE_VERSIONS, digest_of
from robomill.core.sides import TRAIN, Side

Sides = Mapping[Side, Sequence[int]]  # Places in the selection.
UNDECIDED = Side("", is_validation=False)
_TRAINING = ("train", "training")


def merged_sides(verdict: Verdict, embodiment: str) -> Sides:
    """The merged dataset outlasts a change of the validation rules, so it does not apply them."""
    if not verdict.settings.rules_of(embodiment) and verdict.splits_if_any:
        return verdict.splits[embodiment].sides
    return {UNDECIDED: range(len(verdict.selections[embodiment].episodes))}


def merged_key(verdict: Verdict, embodiment: str) -> str:
    selection, sides = verdict.selections[embodiment], merged_sides(verdict, embodiment)
    labelled = [(str(side), list(numbers)) for side, numbers in sides.items()]
    return digest_of(
        STAGE_VERSIONS["export"], selection.key, selection.lineage, verdict.settings.merge, labelled
    )


def label_of(side: Side) -> str:
    """One name, by which a group is held out again when the dataset is read as a source."""
    return side.name if side == TRAIN or side.name in ("valid", "test") else f"valid_{side.name}"


def names_of(side: Side) -> tuple[str, ...]:
    """Its parts, for a format that lists several names."""
    return tuple(label_of(side) if contradicts(side, name) else name for name in side.parts)


def contradicts(side: Side, name: str) -> bool:
    return bool(rules_of_sources([name])) if side == TRAIN else name.lower() in _TRAINING


@cache
def split_names(side: Side, in_source: tuple[str, ...]) -> tuple[str, ...]:
    """Those of an episode's splits in its source that still hold, and its validation group."""
    is_unnamed = side.is_validation and side.name not in rules_of_sources(in_source)
    own = (label_of(side), names_of(side)[-1]) if is_unnamed else ()
    return tuple(dict.fromkeys([*(n for n in in_source if not contradicts(side, n)), *own]))


@cache
def is_labelled(side: Side, names: tuple[str, ...]) -> bool:
    """Tell whether an episode that a reader finds under these names is truly described."""
    is_named = not side.is_validation or names_of(side)[-1] in names
    is_named = is_named or side.name in rules_of_sources(names)
    return is_named and not any(contradicts(side, name) for name in names)
