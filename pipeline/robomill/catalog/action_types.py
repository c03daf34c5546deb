"""What the recordings' actions mean, and whether they mean the same."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from robomill.catalog.episode import CatalogEpisode, recording_label
from robomill.checks.action_types import IDLE, RATE, STEP, is_in_doubt, pooled, with_signs
from robomill.core.episode import ACTION
from robomill.core.findings import Finding, listed
from robomill.core.fixes import SetOption, asking, fix
from robomill.core.meaning import Meaning

_LEAST_EPISODES = 3  # A recording with fewer is judged together with the rest of its source.
_RATES = {"delta", "velocity"}
_ANY = {"absolute", *_RATES}
_BY = {"settings": "the settings", "file": "the file", "names": "its name", "data": "its values"}
_ANSWERS = tuple(
    fix(f"If each action is {what}, say so", SetOption("action_type", action_type))
    for action_type, what in {
        "delta": "a step from the last position",
        "velocity": "a speed",
        "absolute": "a position to reach",
    }.items()
)


@dataclass
class _Recorded:
    """Episodes whose actions are declared alike, and come from one place."""

    label: str
    declared: Meaning
    control: str | None
    episodes: list[CatalogEpisode]

    @functools.cached_property
    def signs(self) -> str:
        found = [episode.record.signs for episode in self.episodes if episode.record.signs]
        return pooled(found) or IDLE * len(self.declared.dimensions)

    @functools.cached_property
    def meaning(self) -> Meaning:
        return with_signs(self.declared, self.signs)

    @functools.cached_property
    def types(self) -> list[set[str]]:
        """For each dimension, the types that it may have."""
        return [
            {own.action_type} if own.action_type else _RATES if sign == RATE else _ANY
            for own, sign in zip(self.meaning.dimensions, self.signs, strict=True)
        ]

    def __str__(self) -> str:
        return self.control or described(self.meaning, self.signs)

    def finding(self, code: str, problem: str, remedy: str = "") -> Finding:
        return replace(self.episodes[0].finding(code, problem, remedy, ACTION), episode=None)


def _recorded(episodes: Sequence[CatalogEpisode]) -> list[_Recorded]:
    sizes, found = Counter(episode.place[:2] for episode in episodes), dict[object, _Recorded]()
    for _, run in itertools.groupby(episodes, lambda e: (id(e.layout), e.source, e.recording)):
        first, *_ = own = list(run)
        if first.layout and ACTION in first.layout.columns:
            declared, control = first.layout.columns[ACTION].meaning, first.layout.control
            is_apart = sizes[first.place[:2]] >= _LEAST_EPISODES
            key = (first.source, first.recording * is_apart, declared, control)
            label = recording_label(first.source, first.recording)
            found.setdefault(key, _Recorded(label, declared, control, [])).episodes += own
    return list(found.values())


def action_meaning(episodes: Sequence[CatalogEpisode]) -> Meaning:
    """What the settings, files, names and values of these episodes say of their action."""
    meanings = (own.meaning for own in _recorded(episodes))
    return functools.reduce(Meaning.merged, meanings, Meaning())


def action_signs(episodes: Sequence[CatalogEpisode]) -> str:
    """What the values of these episodes show, in the width of the first."""
    found = [own.signs for own in _recorded(episodes)]
    return pooled([signs for signs in found if len(signs) == len(found[0])])


def actions_differ(episodes: Sequence[CatalogEpisode], others: Sequence[CatalogEpisode]) -> bool:
    return any(itertools.starmap(_differ, itertools.product(*map(_recorded, (episodes, others)))))


def described(meaning: Meaning, signs: str = "") -> str:
    """Such as `delta in arm, by the file; absolute in gripper, by its name`."""
    places: dict[tuple[str, str], list[int]] = {}
    for at, own in enumerate(meaning.dimensions):
        kind = (own.action_type or "a target", _BY[own.origin] if own.origin else "default")
        is_rate = not own.action_type and signs[at : at + 1] == RATE
        places.setdefault(("a delta or velocity", _BY["data"]) if is_rate else kind, []).append(at)
    parts = []
    for (action_type, by), own_places in places.items():
        groups = [name for name, own in meaning.groups.items() if name and {*own} <= {*own_places}]
        rest = [at for at in own_places if meaning.dimensions[at].group not in groups]
        where = f" in {listed([*groups, *(f'dimension {at}' for at in rest[:1]), *rest[1:]], 16)}"
        parts.append(f"{action_type}{where * (len(places) > 1)}, by {by}")
    return "; ".join(parts)


def action_type_faults(episodes: Sequence[CatalogEpisode]) -> Iterator[Finding]:
    """For the kept episodes of one embodiment."""
    references: list[_Recorded] = []
    for own in _recorded(episodes):
        if _is_resampled_in_doubt(own):
            problem = (
                "To change the rate, deltas must be summed and other actions held. Not every "
                "episode's values settle which these are."
            )
            yield replace(own.finding("setting-needed", problem), fixes=_ANSWERS)
        if other := next((other for other in references if _differ(own, other)), None):
            yield _mismatch(own, other)
        elif all((own.types, own.control) != (other.types, other.control) for other in references):
            references.append(own)


def _is_resampled_in_doubt(own: _Recorded) -> bool:
    """Each episode was resampled by its own signs, which must agree with those of the rest."""
    if any(episode.record.skips_commands for episode in own.episodes):
        signed = zip(own.declared.dimensions, own.signs, strict=True)
        if any(is_in_doubt(d, sign) or (not d.action_type and sign == STEP) for d, sign in signed):
            return True
    usual = [dimension.kind for dimension in own.meaning.dimensions]
    for signs in {e.record.signs for e in own.episodes if e.record.stretch != 1}:
        taken = with_signs(own.declared, signs).dimensions
        pairs = zip(taken, usual, signs, strict=False)
        if any(dimension.kind != kind and sign != IDLE for dimension, kind, sign in pairs):
            return True
        if any(map(is_in_doubt, own.declared.dimensions, own.signs)):
            return True
    return False


def _differ(one: _Recorded, other: _Recorded) -> bool:
    if len(one.types) != len(other.types):
        return False  # That is a mismatch of its own.
    # Controllers can be compared only where one simulator names both.
    setting, _, controller = (one.control or "").partition(" ")
    other_setting, _, other_controller = (other.control or "").partition(" ")
    are_unlike = setting == other_setting and controller != other_controller
    return are_unlike or any(map(set.isdisjoint, one.types, other.types))


def _mismatch(own: _Recorded, other: _Recorded) -> Finding:
    problem = f"The actions of {own.label} are: {own}. Those of {other.label} are: {other}."
    advice = "Give each kind of control an `embodiment` of its own, or convert one with `delta`."
    state_it = asking("If they do mean the same, state their type", "action_type")
    return replace(own.finding("action-type-mismatch", problem, advice), fixes=(state_it,))
