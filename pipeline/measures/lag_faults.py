"""A lag that is unlike the source's other episodes, or too long in all of them."""

import statistics
from collections.abc import Iterator, Sequence

from pipeline.findings import Finding, yaml_of
from pipeline.measures.cohort import LEAVE_OUT, Cohort, Placed
from pipeline.measures.motion import frames_in
from pipeline.sources.episode import STATE

_LONGEST_SECONDS = 0.3
_LONGEST_LEAD_SECONDS = 0.12  # An effect before its cause has no ordinary reason.
_ALIKE_SECONDS = 0.14
_ALIKE_FRAMES = 2  # At a low rate, frames are too coarse to tell more.


def lag_faults(cohort: Cohort, feature: str, lags: Sequence[int | None]) -> Iterator[Placed]:
    told = {member: lag for member, lag in enumerate(lags) if lag is not None}
    if not told:
        return
    code = "state-lag" if feature == STATE else "video-lag"
    usual, slack = _usual(list(told.values()), cohort.fps)
    alike = [lag for lag in told.values() if abs(lag - usual) <= slack]
    # One episode out of many does not speak for the source.
    is_general = _is_long(usual, cohort.fps) and 4 * len(alike) >= len(lags)
    if is_general:
        problem = (
            f"{_described(cohort, feature, usual)} in the whole source: {min(alike)} to "
            f"{max(alike)} frames in {len(alike)} of the {len(told)} episodes where it can be told."
        )
        remedy = f"If the recorder and not the robot causes it, add {_shift(feature, -usual)}."
        yield Placed(None, Finding(code, problem, remedy, feature=feature))
    for member, lag in told.items():
        is_unlike = abs(lag - usual) > slack
        if is_unlike or (_is_long(usual, cohort.fps) and not is_general):
            problem = _described(cohort, feature, lag)
            problem += (
                f"; the source's usual lag is {cohort.duration(usual)}." if is_unlike else "."
            )
            remedy = (
                f"Either {LEAVE_OUT}, or give it a source of its own with "
                f"{_shift(feature, usual * is_unlike - lag)}."
            )
            finding = Finding(code, problem, remedy, feature=feature, frames=cohort.whole(member))
            yield Placed(cohort.places[member], finding)


def _shift(feature: str, frames: int) -> str:
    return f"`transforms: {yaml_of([{'shift': {'feature': feature, 'frames': frames}}])}`"


def _usual(lags: list[int], fps: float | None) -> tuple[int, float]:
    """Return the source's lag, and how far from it an episode's may lie."""
    slack = frames_in(_ALIKE_SECONDS, fps, least=_ALIKE_FRAMES)
    usual = min(statistics.median_low(lags), statistics.median_high(lags), key=abs)
    # Where most episodes are faulty, the sound ones are still the measure.
    sound = [lag for lag in lags if abs(lag - usual) > slack and not _is_long(lag, fps)]
    if _is_long(usual, fps) and 5 * len(sound) >= len(lags):
        usual = statistics.median_low(sound)
    near = [abs(lag - usual) for lag in lags if abs(lag - usual) <= max(slack, abs(usual) / 2)]
    return usual, max(slack, 4 * statistics.median_low(near))


def _is_long(lag: int, fps: float | None) -> bool:
    if not fps or abs(lag) <= _ALIKE_FRAMES:
        return False
    return not -_LONGEST_LEAD_SECONDS <= lag / fps <= _LONGEST_SECONDS


def _described(cohort: Cohort, feature: str, lag: int) -> str:
    subject, leader = ("The state", "action") if feature == STATE else (feature, "state")
    way = "behind" if lag >= 0 else "ahead of"
    return f"{subject} is {cohort.duration(abs(lag))} {way} the {leader}"
