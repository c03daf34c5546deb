"""What values mean: a column's kind, and each dimension's group and type of action."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, Self

Kind = Literal["measurement", "target", "increment", "event", "label"]
ActionType = Literal["absolute", "delta", "velocity"]
Origin = Literal["settings", "file", "names", "data"]  # The first that knows decides.


@dataclass(frozen=True)
class Dimension:
    """Of a state or an action. An action of unknown type counts as a target."""

    group: str | None = None
    action_type: ActionType | None = None
    origin: Origin | None = None  # Of `action_type`.
    rotation: str | None = None  # The form of the rotation that it and its neighbours make up.
    # The value `zero` means no motion, and each unit from there means `radians` of rotation.
    zero: float = 0
    radians: float = 1
    is_difference: bool = False  # A `delta` step made it: a target less the state, lag included.
    # Merged from deltas that differ in these three, or a difference that lost touch with its state.
    keeps_rate: bool = False
    group_origin: Origin = field(default="file", compare=False)

    @property
    def kind(self) -> Kind:
        return "increment" if self.action_type == "delta" else "target"

    def typed(self, action_type: ActionType | None, origin: Origin) -> Self:
        return replace(self, action_type=action_type, origin=origin) if action_type else self

    def grouped(self, group: str | None, origin: Origin) -> Self:
        return replace(self, group=group, group_origin=origin) if group else self

    def completed(self, other: Self) -> Self:
        known = self if self.action_type else replace(other, zero=self.zero, radians=self.radians)
        member, rotation = self if self.group else other, self.rotation or other.rotation
        return replace(known, rotation=rotation).grouped(member.group, member.group_origin)

    def merged(self, other: Self) -> Self:
        """Of the same dimension in other episodes."""
        known = self.completed(other)
        ways = {
            (own.is_difference, own.zero, own.radians if known.rotation or own.is_difference else 1)
            for own in (self, other)
            if own.action_type == "delta"
        }
        return replace(known, keeps_rate=len(ways) > 1 or self.keeps_rate or other.keeps_rate)

    def detached(self) -> Self:
        """After a change of it or the state that the other does not follow."""
        return replace(self, keeps_rate=True) if self.is_difference else self

    def scaled(self, factor: float, offset: float) -> Self:
        return replace(self, zero=self.zero * factor + offset, radians=self.radians / (factor or 1))


@dataclass(frozen=True)
class Meaning:
    """Of a column. States and commands also have `dimensions`, whose own kinds come first."""

    kind: Kind | None = None
    origin: Origin | None = None
    dimensions: tuple[Dimension, ...] = ()
    # Names that are not one for each value. They label nothing, but show the order of the joints.
    listed: tuple[str, ...] = ()

    @property
    def groups(self) -> dict[str, list[int]]:
        """The places of each group's dimensions. Those of no known group are under ""."""
        groups: dict[str, list[int]] = {}
        for at, dimension in enumerate(self.dimensions):
            groups.setdefault(dimension.group or "", []).append(at)
        return groups

    def with_dimensions(self, dimensions: Iterable[Dimension]) -> Self:
        return replace(self, dimensions=tuple(dimensions))

    def picked(self, places: Sequence[int]) -> Self:
        """A rotation that is torn apart or put in another order is none any more."""
        picked = [self.dimensions[at] for at in places] if self.dimensions else []
        for run in rotation_runs(self.dimensions):
            first = places.index(run.start) if run.start in places else 0
            if list(places[first : first + len(run)]) != list(run):
                for at in (at for at, place in enumerate(places) if place in run):
                    picked[at] = replace(picked[at], rotation=None)
        width = len(self.dimensions) or max(places, default=0) + 1
        names = self.listed + ("",) * (width - len(self.listed))
        listed = (*(names[at] for at in places), *names[width:]) if self.listed else ()
        return replace(self, dimensions=tuple(picked), listed=listed)

    def completed(self, other: Self) -> Self:
        """Take from another meaning of the same column what this one leaves open."""
        known = self if self.kind else replace(self, kind=other.kind, origin=other.origin)
        if other.listed and not self.listed:
            known = replace(known, listed=other.listed)
        if len(self.dimensions) != len(other.dimensions):
            return known.with_dimensions(self.dimensions or other.dimensions)
        return known.with_dimensions(map(Dimension.completed, self.dimensions, other.dimensions))

    def merged(self, other: Self) -> Self:
        known, both = self.completed(other), (self.dimensions, other.dimensions)
        is_alike = len(self.dimensions) == len(other.dimensions)
        return known.with_dimensions(map(Dimension.merged, *both)) if is_alike else known

    def as_stored(self) -> Self:
        """As a reader finds it in what robomill wrote."""
        stored = replace(self, origin=self.origin and "file")
        typed = (own.typed(own.action_type, "file") for own in self.dimensions)
        return stored.with_dimensions(own.grouped(own.group, "file") for own in typed)


def rotation_runs(dimensions: Sequence[Dimension]) -> Iterator[range]:
    at = 0
    while at < len(dimensions):
        form = dimensions[at].rotation
        run = range(at, at := at + (width_of(form) if form else 1))
        if form and [own.rotation for own in dimensions[run.start : at]] == [form] * len(run):
            yield run


def width_of(form: str) -> int:
    return 4 if form.startswith("quat") else 6 if form.startswith("rot6d") else 3


def counterparts(
    action: Meaning, state: Meaning, action_names: Sequence[str], state_names: Sequence[str]
) -> list[int | None]:
    """For each dimension of the action, the state's: by its name, or its place in its group.

    Where the state lacks the group, it is the one at the same place, if no other group claims it.
    """
    shared = set(action_names) & set(state_names)
    is_named = len(action_names) == len(action.dimensions) and len(set(action_names)) > 1
    if is_named and 2 * len(shared) >= min(len(action_names), len(state.dimensions)) and shared:
        return [state_names.index(name) if name in shared else None for name in action_names]
    ours, theirs, pairs = action.groups, state.groups, dict[int, int | None]()
    for group in ours.keys() & theirs.keys() - {""}:
        pairs.update(zip(ours[group], theirs[group], strict=False))
    free = set(range(len(state.dimensions))) - set(pairs.values())
    # `other` names no limb, so its values may as well be those of a group that only the state has.
    vague = {at for group in ours if group.endswith("other") for at in ours[group] if at in pairs}
    pairs |= {at: None for own in theirs.keys() - ours.keys() for at in theirs[own] if at in vague}
    return [pairs.get(at, at if at in free else None) for at in range(len(action.dimensions))]
