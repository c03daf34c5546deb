"""Take one episode from its reader to the form that is merged, checking it on the way."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from pipeline.findings import Finding, Unreadable, errors_in
from pipeline.settings.schema import Embodiment, Source, Video
from pipeline.sources.columns import distinct_texts
from pipeline.sources.conform import conform, trim
from pipeline.sources.episode import FRAME_INDEX, TASK, TIMESTAMP, Episode, Recording
from pipeline.sources.formats import missing_extra
from pipeline.sources.selection import select
from pipeline.validation.identity import hash_episode
from pipeline.validation.pictures import picture_faults
from pipeline.validation.rows import moving_stretch, row_faults


@dataclass(frozen=True)
class Recipe:
    """The settings that decide what becomes of a recording's episodes."""

    source: Source
    embodiment: Embodiment
    video: Video
    deep: bool = False
    # False when data is only looked at: then a missing rate is no obstacle.
    for_merging: bool = True


@dataclass
class Examined:
    findings: list[Finding] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)  # What `rename` and `drop` may refer to.
    has_timestamps: bool = True
    as_read: Episode | None = None
    ready: Episode | None = None  # None if the episode failed a check.
    hash: str = ""


@contextlib.contextmanager
def as_findings(findings: list[Finding]) -> Iterator[None]:
    """Libraries raise every kind of error on damaged files, and each must reach the report."""
    try:
        yield
    except Unreadable as error:
        findings.append(error.finding)
    except ModuleNotFoundError as error:
        findings.append(missing_extra(error).finding)
    except Exception as error:
        problem = (
            f"It cannot be read ({type(error).__name__}: {' '.join(str(error).split())[:300]})."
        )
        findings.append(Finding("unreadable", problem, "Copy it again, or leave it out."))


def examine(recording: Recording, position: int, recipe: Recipe) -> Examined:
    result = Examined()
    with as_findings(result.findings):
        _examine(recording, position, recipe, result)
    return result


def _examine(recording: Recording, position: int, recipe: Recipe, result: Examined) -> None:
    source, findings = recipe.source, result.findings
    raw = recording.read(position)
    findings += raw.findings
    keys = [*raw.rows.column_names, *raw.unread, *(f.feature for f in findings if f.feature)]
    result.keys = {*keys, *raw.cameras, *map(recording.camera_name, raw.cameras)}
    result.keys |= set(map(recording.column_name, keys))
    if not len(raw.rows):
        raise Unreadable("empty-episode", "The episode has no frames.", "Exclude it.")
    result.has_timestamps = TIMESTAMP in raw.rows.column_names and not source.retime
    episode = result.as_read = _with_rate(select(recording, raw), recipe, findings)
    result.keys |= set(episode.rows.column_names)
    findings += [replace(fault, file=raw.file) for fault in row_faults(episode, source)]
    if recipe.deep:
        faulty = [raw.cameras.get(finding.feature or "") for finding in errors_in(raw.findings)]
        cameras = {name: camera for name, camera in episode.cameras.items() if camera not in faulty}
        findings += picture_faults(replace(episode, cameras=cameras))
    if errors_in(findings):
        return
    if not all(any(map(str.isalnum, task)) for task in distinct_texts(episode.rows[TASK])):
        findings.append(Finding("task-blank", "The task text is blank.", "State one with `task`."))
    if episode.success is False:
        findings.append(Finding("episode-failed", "It is marked as failed.", "Exclude it."))
    numbering = {TIMESTAMP, FRAME_INDEX} & set(episode.rows.column_names)
    episode = _without_idle_ends(
        replace(episode, rows=episode.rows.drop_columns(list(numbering))), source, findings
    )
    ready = conform(episode, source, recipe.embodiment, recipe.video)
    result.hash = hash_episode(ready.rows, episode.cameras.values(), raw.earlier_hash)
    result.ready = ready


def _with_rate(episode: Episode, recipe: Recipe, findings: list[Finding]) -> Episode:
    given, notes = recipe.source.fps, list(episode.notes)
    if given and episode.fps and given != episode.fps:
        if TIMESTAMP in episode.rows.column_names and not recipe.source.retime:
            problem = f"`fps` is {given:g}, but the recording's own rate is {episode.fps:g}."
            remedy = "Remove `fps`. To resample, set it under `embodiments`."
            raise Unreadable("setting-wrong", problem, remedy)
        notes.append(f"The stored rate of {episode.fps:g} fps is replaced by `fps`, {given:g}.")
    if not (given or episode.fps):
        code = "setting-needed" if recipe.for_merging else "fps-unknown"
        problem = "The recording stores no frame rate, and robomill never assumes one."
        findings.append(Finding(code, problem, "State it with `fps`."))
    if recipe.source.retime:
        notes.append("Times are derived from frame numbers, as `retime` says.")
    return replace(episode, fps=given or episode.fps, notes=notes)


def _without_idle_ends(episode: Episode, source: Source, findings: list[Finding]) -> Episode:
    count = len(episode.rows)
    start, stop = moving_stretch(episode.rows, episode.fps or 30, source.action_range)
    if (start, stop) == (0, count):
        return episode
    problem = (
        f"The action holds still for the first {start} and last {count - stop} of {count} frames."
    )
    remedy = "`trim_idle: true` cuts them from rows and video."
    if source.trim_idle:
        episode = trim(episode, start, stop)
        remedy = f"None needed: `trim_idle` cut the episode to {len(episode.rows)} frames."
    frames = (0, start) if start else (stop, count)
    findings.append(Finding("idle-ends", problem, remedy, feature="action", frames=frames))
    return episode
