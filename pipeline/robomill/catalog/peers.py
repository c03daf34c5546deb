"""Find the episodes that do something else than the others of their task and source."""

import itertools
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import xxhash

from robomill.catalog.episode import CatalogEpisode, Place, place_of, read_arrays
from robomill.checks.peers.conduct import Conduct, conduct_of
from robomill.checks.peers.effects import effects_of
from robomill.checks.peers.endings import endings_of
from robomill.checks.peers.traces import (
    AROUND,
    MOST_DIMENSIONS,
    SAMPLES,
    SITUATION,
    Traces,
    are_whole,
    motions_of,
    sampled_frames,
    standardised,
)
from robomill.core.batch import Array
from robomill.core.digest import STAGE_VERSIONS, digest_of
from robomill.core.episode import ACTION
from robomill.core.findings import Finding
from robomill.core.fixes import LEAVE_OUT
from robomill.core.layout import Layout

CODE = "episode-inconsistent"

_LEAST_PEERS = 8
_LEAST_FRAMES = 8
_MOST_PEERS = 200  # More are dealt into several cohorts, so that time grows linearly.
_AT_ONCE = 4000  # Episodes whose traces are in memory.
_BEYOND_DOUBT = np.array([[2], [2], [1.4], [1.3]])  # For effects, endings, stalling and acting.
_RARE_AND_COMMON = (0.05, 0.15)  # Shares of episodes that are faulty beyond doubt.
_ADVICE = "Watch those frames. If it is sound, `drop: false` in the edits file keeps it."


class _Value(NamedTuple):
    feature: str
    dimension: int
    name: str | None

    def __str__(self) -> str:
        return f"{self.feature}[{self.dimension}]" + f" ({self.name})" * bool(self.name)


class _Fault(NamedTuple):
    problem: str
    frames: tuple[int, int]
    value: _Value | None


class _Outcome(NamedTuple):
    scores: list[float]
    faults: dict[int, _Fault]  # By the member's place in the cohort.


@dataclass
class Outcomes:
    """Of cohorts, by a key of all that decides them. They take longer than all other rules."""

    by_key: dict[str, _Outcome] = field(default_factory=dict)


@dataclass
class Comparison:
    outcomes: Outcomes = field(default_factory=Outcomes)
    disagreements: dict[Place, float] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    not_checked: list[tuple[str, str]] = field(default_factory=list)  # The code, and the reason.


def compare_with_peers(
    episodes: Sequence[CatalogEpisode], faulty: Collection[Place], known: Outcomes
) -> Comparison:
    """The `faulty` are nobody's peers. They get a figure, but no second finding."""
    layouts = {id(episode.layout): episode.layout for episode in episodes if episode.layout}
    shapes = {key: _shape(layout) for key, layout in layouts.items()}
    alike: dict[object, list[int]] = {}
    for at, episode in enumerate(episodes):
        if (shape := shapes.get(id(episode.layout))) and episode.record.length >= _LEAST_FRAMES:
            alike.setdefault((episode.record.tasks, shape), []).append(at)
    result = Comparison()
    for lot in _lots([own for own in alike.values() if len(own) >= _LEAST_PEERS]):
        places = sorted(itertools.chain(*lot))
        stored = dict(zip(places, read_arrays((episodes[p] for p in places), "trace"), strict=True))
        for members in lot:
            # By id, since a stretch of a recording, or every nth episode, may all be faulty.
            members.sort(key=lambda at: str(episodes[at].record.id))
            for cohort in np.array_split(members, math.ceil(len(members) / _MOST_PEERS)):
                packed = np.frombuffer(b"".join(map(stored.__getitem__, cohort)), "<f4")
                traces = packed.reshape(len(cohort), SAMPLES, -1)
                _compare([episodes[at] for at in cohort], traces, faulty, known, result)
    sound = sum(episode.layout is not None for episode in episodes)
    if left := sound - len(result.disagreements):
        why = f"it takes {_LEAST_PEERS} sound episodes of a task, of {_LEAST_FRAMES} frames or more"
        why = why if any(shapes.values()) else "there is no state"
        result.not_checked.append((CODE, f"{CODE} in {left} of {sound} episodes: {why}."))
    order = {episode.place: at for at, episode in enumerate(episodes if result.findings else ())}
    result.findings.sort(key=lambda found: order[place_of(found)])
    return result


def _shape(layout: Layout) -> object:
    """Equal for layouts whose traces can be compared, and None without a situation."""
    widths = (len(_values(layout, keys)) for keys in (SITUATION, [ACTION]))
    return shape if all(shape := (*widths, layout.fps or -1)) else None


def _values(layout: Layout, features: Sequence[str]) -> list[_Value]:
    columns = {key: layout.columns[key] for key in features if key in layout.columns}
    return [
        _Value(key, at, own.names[at] if len(own.names) == math.prod(own.shape) else None)
        for key, own in columns.items()
        for at in range(min(MOST_DIMENSIONS, math.prod(own.shape)) * (own.dtype != "string"))
    ]


def _lots(groups: Sequence[list[int]]) -> Iterator[list[list[int]]]:
    """Cut large groups and gather small ones."""
    lot: list[list[int]] = []
    count = 0
    for group in groups:
        for piece in np.array_split(group, math.ceil(len(group) / _AT_ONCE)):
            if count + len(piece) > _AT_ONCE:
                yield lot
                lot, count = [], 0
            lot.append(piece.tolist())
            count += len(piece)
    yield lot


def _compare(
    members: Sequence[CatalogEpisode],
    traces: Traces,
    faulty: Collection[Place],
    known: Outcomes,
    result: Comparison,
) -> None:
    peers = np.zeros(len(members), bool)  # Copies count once.
    peers[
        list({e.record.id: at for at, e in enumerate(members) if e.place not in faulty}.values())
    ] = True
    if peers.sum() < _LEAST_PEERS:
        return
    assert members[0].layout
    values, sent = (_values(members[0].layout, keys) for keys in (SITUATION, [ACTION]))
    frames = [(e.record.length, e.record.first_row, e.record.stretch) for e in members]
    was_faulty = [e.place in faulty or _is_corrected(e) for e in members]
    given = xxhash.xxh3_128_hexdigest(traces.data), values, sent, frames, peers.tolist(), was_faulty
    key = digest_of(STAGE_VERSIONS["peers"], given)
    outcome = known.by_key.get(key) or _outcome(members, traces, values, sent, peers, was_faulty)
    result.outcomes.by_key[key] = outcome
    result.disagreements.update(zip((e.place for e in members), outcome.scores, strict=True))
    for at, fault in outcome.faults.items():
        if members[at].place not in faulty:
            result.findings.append(_finding(members[at], *fault))


def _outcome(
    members: Sequence[CatalogEpisode],
    traces: Traces,
    values: Sequence[_Value],
    sent: Sequence[_Value],
    peers: Array,
    was_faulty: Sequence[bool],
) -> _Outcome:
    recorded, commands, around = np.split(traces, [len(values), len(values) + len(sent)], axis=2)
    (states, spreads), (actions, _) = (standardised(own, peers) for own in (recorded, commands))
    lengths = np.array([episode.record.length for episode in members])
    endings = endings_of(states, peers, min(len(sent), around.shape[2] // len(AROUND)))
    conduct = conduct_of(states, actions, lengths, peers)
    motions = motions_of(recorded, around, states)
    effects = effects_of(motions, actions, are_whole(lengths), conduct.nearest, peers)
    each = np.array([effects.scores, endings.scores, conduct.stalling, conduct.acting], float)
    each /= _doubts(each, np.array(was_faulty))
    scores, faults = each.max(axis=0).round(3), {}
    for at in np.flatnonzero(scores > 1).tolist():
        if each[:, at].argmax() == 0:
            faults[at] = _other_effect(members[at], sent[effects.worst[at]], effects.errors[at])
        elif each[1, at] >= 1:
            worst = int(endings.worst[at])
            end, miss = traces[at, -1, worst], endings.misses[at, worst] * spreads[worst]
            faults[at] = _other_end(members[at], values[worst], end, miss, conduct.unlike[at])
        else:
            faults[at] = _other_conduct(members[at], conduct, at, each[2, at] > each[3, at])
    return _Outcome(scores.tolist(), faults)


def _is_corrected(episode: CatalogEpisode) -> bool:
    edit = episode.part.shard.edit
    return bool(edit and edit.transforms)


def _doubts(scores: Array, was_faulty: Array) -> Array:
    """A slight sign is likely a fault where faults are common, and likely contact where not."""
    share = np.mean(was_faulty | (scores > _BEYOND_DOUBT).any(axis=0))
    return np.asarray(1 + (_BEYOND_DOUBT - 1) * np.interp(share, _RARE_AND_COMMON, [1, 0]))


def _other_effect(episode: CatalogEpisode, value: _Value, errors: Array) -> _Fault:
    frames = _frames(episode, *_stretch(errors - 1))
    problem = (
        f"{value} is not the action with which the task's other episodes move like this, most of "
        f"all in frames {frames[0]} to {frames[1] - 1}."
    )
    return _Fault(problem, frames, value)


def _other_end(
    episode: CatalogEpisode, value: _Value, end: float, miss: float, unlike: Array
) -> _Fault:
    """It has left the others' way from where it stays unlike them on the whole."""
    excess = unlike - (unlike.min() + unlike[-SAMPLES // 3 :].mean()) / 2
    first = min(int(excess[::-1].cumsum()[::-1].argmax()), SAMPLES - 2)
    frames = _frames(episode, first, SAMPLES - 1)
    problem = (
        f"It does not arrive where the task's other episodes do: {value} ends at {end:.3g}, and "
        f"theirs near {end - miss:.3g} from such a start. It departs from them in frames "
        f"{frames[0]} to {frames[1] - 1}."
    )
    return _Fault(problem, frames, value)


def _other_conduct(episode: CatalogEpisode, conduct: Conduct, at: int, stalls: bool) -> _Fault:
    is_unlike = conduct.is_stalled[at] if stalls else conduct.unlike[at] > 1
    first, last = _stretch(is_unlike - 0.4)
    frames = _frames(episode, first, min(last + stalls, SAMPLES - 1))
    what = (
        "stands still where the task's other episodes move on"
        if stalls
        else "acts as the task's other episodes do not in such a situation"
    )
    problem = (
        f"For {is_unlike.mean():.0%} of its time it {what}, most of all in frames {frames[0]} to "
        f"{frames[1] - 1}."
    )
    return _Fault(problem, frames, None)


def _stretch(excess: Array) -> tuple[int, int]:
    """The first and last of the samples in a row whose sum is the greatest."""
    totals = np.concatenate([[0], excess.cumsum()])
    stop = int((totals - np.minimum.accumulate(totals))[1:].argmax()) + 1
    return int(totals[:stop].argmin()), stop - 1


def _frames(episode: CatalogEpisode, first: int, last: int) -> tuple[int, int]:
    """Of two samples, counted as they were recorded."""
    record = episode.record
    frames = record.first_row + sampled_frames(record.length)[[first, last]] * record.stretch
    return int(frames[0]), int(frames[1]) + 1


def _finding(
    episode: CatalogEpisode, problem: str, frames: tuple[int, int], value: _Value | None
) -> Finding:
    feature, dimension, name = value or (ACTION, None, None)
    finding = episode.finding(CODE, problem, _ADVICE, feature)
    return replace(
        finding, frames=frames, fixes=(LEAVE_OUT,), dimension=dimension, dimension_name=name
    )
