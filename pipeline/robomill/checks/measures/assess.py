"""Compare a source's episodes: the measures of each, the warnings, and what cannot be told."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from robomill.checks.measures.faults import (
    copy_faults,
    freeze_faults,
    idle_faults,
    jump_faults,
    noise_faults,
    swap_faults,
)
from robomill.checks.measures.glitches import FRAMES_FOR_JUMPS, FRAMES_FOR_NOISE
from robomill.checks.measures.lag_faults import (
    furthest,
    furthest_state_lags,
    lag_faults,
    state_lags,
)
from robomill.checks.measures.mismatch_faults import mismatch_faults
from robomill.checks.measures.motion import Floats
from robomill.checks.measures.signals import Cohort, Placed, ReadMoments, Signals
from robomill.checks.measures.skill import outliers
from robomill.checks.measures.state_lags import LEAST_FRAMES
from robomill.core.episode import ACTION, STATE
from robomill.core.fixes import Change, Correction, ExtendOption


@dataclass(frozen=True, slots=True)
class Measures:
    """None where it cannot be told. Lags are in frames."""

    idle_share: float | None = None
    smoothness: float | None = None
    outlier: float | None = None
    state_lag: int | None = None  # Of the group that is furthest off.
    video_lag: int | None = None  # Of the camera that is furthest off.
    disagreement: float | None = None  # Filled in by catalog/peers.py.


@dataclass(frozen=True)
class Assessment:
    measures: list[Measures]
    findings: list[Placed]
    not_checked: list[tuple[str, str]]  # A code, and the reason.


def assess(
    episodes: Sequence[tuple[str, Signals]],
    ids: Sequence[object] = (),
    read: ReadMoments | None = None,
) -> Assessment:
    """Take each episode's task and signals. Measures come back in the same order.

    A damaged episode gets its warnings, but no measures, and changes nothing for the others.
    Fixes name episodes by their `ids`, or else their places. With `read`, the signals need not
    hold their moments.
    """
    ids = ids or range(len(episodes))
    sound = [at for at, (_, own) in enumerate(episodes) if not own.measured.is_damaged]
    result = _assessed(episodes, ids, read, sound)
    if len(sound) < len(episodes):
        for placed in _assessed(episodes, ids, read, range(len(episodes))).findings:
            if not sound or (placed.at is not None and episodes[placed.at][1].measured.is_damaged):
                result.findings.append(placed)
    return result


def _assessed(
    episodes: Sequence[tuple[str, Signals]],
    ids: Sequence[object],
    read: ReadMoments | None,
    chosen: Sequence[int],
) -> Assessment:
    comparable: dict[object, list[int]] = {}
    for at in chosen:
        comparable.setdefault(episodes[at][1].measured[:5], []).append(at)
    findings: list[Placed] = []
    unchecked: Counter[tuple[str, str]] = Counter()
    measures = np.full((5, len(episodes)), np.nan)
    for places in comparable.values():
        cohort = Cohort(places, [episodes[at][1] for at in places], read)
        found = _faults(cohort, ids)
        findings += (
            map(_uncorrected, found) if cohort.signals[0].measured.has_differences else found
        )
        unchecked.update(cohort.unchecked)
        own, outlier = cohort.figures, _outliers(cohort, [episodes[at][0] for at in places])
        lags = furthest_state_lags(cohort), furthest(len(places), cohort.video_lags.values())
        measures[:, places] = own.idle_share, own.smoothness, outlier, *lags
    shares = [_or_none(column.round(3), float) for column in measures[:3]]
    return Assessment(
        list(map(Measures, *shares, *(_or_none(column, int) for column in measures[3:]))),
        sorted(findings, key=lambda placed: -1 if placed.at is None else placed.at),
        [
            (code, f"{code} in {count} of {len(chosen)} episodes: {reason}.")
            for (code, reason), count in unchecked.items()
            if count
        ],
    )


def _or_none(values: Floats, kind: type) -> list[Any]:
    plain = np.nan_to_num(values).astype(kind).astype(object)
    plain[np.isnan(values)] = None
    return list(plain)


def _faults(cohort: Cohort, ids: Sequence[object]) -> Iterator[Placed]:
    frames, lacks_lag = cohort.figures.frames, np.isfinite(state_lags(cohort)).sum(axis=0) == 0
    reason = f"there are fewer than {FRAMES_FOR_NOISE} frames"
    cohort.cannot_check("action-noise", reason, frames < FRAMES_FOR_NOISE)
    found: list[Placed] = []
    conforms = np.zeros(len(frames), bool)
    if len(cohort.action.low):
        found += (*noise_faults(cohort), *idle_faults(cohort), *copy_faults(cohort))
    if len(cohort.state.low):
        reason = f"there are fewer than {FRAMES_FOR_JUMPS} frames"
        cohort.cannot_check("state-jump, state-frozen", reason, frames < FRAMES_FOR_JUMPS)
        reason = f"there are fewer than {LEAST_FRAMES} frames"
        cohort.cannot_check("state-lag", reason, frames < LEAST_FRAMES)
        reason = "no part of the state clearly follows its action, as a position or as a step"
        cohort.cannot_check("state-lag", reason, lacks_lag & (frames >= LEAST_FRAMES))
        reason = "without a frame rate, a lag that they all share cannot be judged"
        cohort.cannot_check("state-lag", reason, False if cohort.fps else ~lacks_lag)
        found += (*jump_faults(cohort), *freeze_faults(cohort))
        disturbed = np.isin(cohort.places, [at for at, _ in found if at is not None])
        mismatches, conforms = mismatch_faults(cohort, disturbed)
        found += mismatches
    else:
        codes = "state-jump, state-frozen, state-lag, action-mismatch"
        cohort.cannot_check(codes, "there is no state over time")
    for name in cohort.looks:
        reason = f"the motion in {name} does not clearly match the state's"
        cohort.cannot_check("video-lag", reason, np.isnan(cohort.video_lags[name]))
    yield from (*found, *lag_faults(cohort, ids, conforms), *swap_faults(cohort))


def _uncorrected(placed: Placed) -> Placed:
    """A fault of the state is in the differences too, and no later step takes it out of them."""

    def changes_values(change: Change) -> bool:
        steps = change.transforms if isinstance(change, Correction) else ()
        if isinstance(change, ExtendOption) and change.key == "transforms":
            steps = change.value
        return any(own["feature"] in (ACTION, STATE) for step in steps for own in step.values())

    at, finding = placed
    fixes = tuple(own for own in finding.fixes if not any(map(changes_values, own.changes)))
    advice = "To correct it, merge without the `delta` step, and apply that to the output."
    return (
        placed
        if fixes == finding.fixes
        else Placed(at, replace(finding, remedy=advice, fixes=fixes))
    )


def _outliers(cohort: Cohort, tasks: Sequence[str]) -> Floats:
    action, state, scores = cohort.action, cohort.state, np.full(len(tasks), np.nan)
    lengths = np.log(cohort.figures.frames)
    traits = np.vstack([lengths, action.low, action.high, action.path, state.low, state.high])
    by_task: dict[str, list[int]] = {}
    for member, task in enumerate(tasks if len(action.low) else ()):
        by_task.setdefault(task, []).append(member)
    for members in by_task.values():
        scores[members] = outliers(traits.take(members, axis=1))
    return scores
