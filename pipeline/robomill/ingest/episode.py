"""Take episodes from their reader to the form that is written, checking them on the way.

Values are checked and measured a batch at a time. An episode with an error goes on through the
steps, so that the error hides no other finding.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from robomill.checks.action_types import RATE, signs_of, with_signs
from robomill.checks.cameras import image_faults, watch_cameras
from robomill.checks.dead_cameras import Subject
from robomill.checks.measures.signals import take_signals
from robomill.checks.rows import action_faults, moving_stretches, numbering_faults, value_faults
from robomill.core.batch import Batch
from robomill.core.columns import is_numeric, repeated_text, to_matrix
from robomill.core.episode import ACTION, STATE, TASK, Episode
from robomill.core.findings import Finding, Unreadable, errors_in, listed
from robomill.core.fixes import ExtendOption, SetOption, asking, fix
from robomill.core.settings.edits import EarlierSegment, Edit
from robomill.core.settings.schema import Source
from robomill.core.settings.transforms import Transforms
from robomill.core.timeline import Timeline
from robomill.core.user_code import UserCodeError
from robomill.ingest.conform import conform, resampled, with_column
from robomill.ingest.identity import episode_ids
from robomill.ingest.image_steps import ImageSteps
from robomill.ingest.labels import annotated
from robomill.ingest.reading import CheckedEpisode, Members, batches, read_batches
from robomill.ingest.recipe import Recipe
from robomill.ingest.retiming import retimed, trimmed
from robomill.ingest.shifts import frames_ahead, in_groups, moved_by, rows_left
from robomill.ingest.sketches import run_marks, sketches_of
from robomill.ingest.transforms import apply_transform, shifted, with_pointers_following
from robomill.ingest.user_steps import run_check, run_transform
from robomill.ingest.watching import Watch
from robomill.sources.recording import Recording, is_dropped

# After these, a jump or a freeze would only be a second sign of the same fault.
_BREAKS = ("timestamp-gap", "timestamp-order", "stale-value", "frame-index", "chunk-missing")
_RESHAPING = ("select", "rotation", "delta")
_EPISODES_FOR_SIGNS = 16  # Of a recording: enough to tell the type of its action.
_TRIM = fix("If the robot stands still there, cut those frames", SetOption("trim_idle", True))
_ONE_TASK = asking("If the whole source shows one task, state it", "task")
_NO_FAILURES = fix("Leave these out", ExtendOption("filter", "success IS NOT false", "project"))
_STATES = asking("Name its keys", "state"), fix("Say that there is none", SetOption("state", []))
_CORRECT_THE_CUT = "Correct `frames` in the edits file."


def check_episode(
    recording: Recording, position: int, recipe: Recipe, edit: Edit | None = None
) -> CheckedEpisode:
    (episodes,) = read_batches(recording, range(position, position + 1), recipe)
    check_episodes(episodes, recipe, edit, watches=False)
    return episodes[0]


def transformed_episode(
    recording: Recording, position: int, recipe: Recipe
) -> CheckedEpisode | None:
    """The episode as its values are checked, unless a transform fails."""
    ((checked,),) = read_batches(recording, range(position, position + 1), recipe)
    _identify(Batch([checked.episode]), [checked])
    is_done = checked.record.id and _attempt(_transform, checked, recipe, None)
    return checked if is_done else None


def check_episodes(
    episodes: Members, recipe: Recipe, edit: Edit | None, watches: bool = True
) -> list[Batch]:
    """Return their values as the transforms left them."""
    source, read = recipe.source, [checked for checked in episodes if len(checked.episode.rows)]
    groups = batches(read)
    for batch, members in groups:
        _identify(batch, members)
    for checked in read:
        if edit and edit.frames:
            _forgive_after_cut(checked, edit.frames, _steps(source, edit))
        checked.add(numbering_faults(checked.numbering, checked.episode.fps, source))
    shaped = read
    if source.transforms or edit:
        shaped = [checked for checked in read if _attempt(_transform, checked, recipe, edit)]
        for checked in read:
            checked.episode = _relabelled(checked.episode, edit)
        for checked in shaped if edit else ():
            _attempt(_annotate, checked, edit)
        groups = batches(read)
    for batch, members in groups:
        _label(batch, members)
    values = [_check_values(batch, members, source) for batch, members in batches(shaped)]
    for checked in read if recipe.deep else ():
        _watch(checked, source)
    for checked in shaped:
        checked.findings += _remarks(checked, source)
    for batch, members in batches(filter(_has_motion, shaped)):
        for checked in members:
            is_resampled = recipe.embodiment.fps not in (None, checked.episode.fps)
            if is_resampled or checked.record.position < _EPISODES_FOR_SIGNS:
                checked.record.signs = signs_of(checked.episode)
        _find_idle_ends(batch, members, source)
        for group in batches(members) if source.trim_idle else [(batch, members)]:
            _measure(*group)
    for checked in read if watches and not recipe.deep else ():
        _tap_cameras(checked, source)
    for checked in shaped:
        if checked.ready or (recipe.checks and checked.record.id):
            _attempt(_prepare, checked, recipe, edit)
    for checked in read:
        if not checked.ready:
            _attempt(_find_dead_cameras, checked)
    return values


def _attempt(step: Callable[..., None], checked: CheckedEpisode, *arguments: object) -> bool:
    """A step that fails on a damaged episode adds nothing: the damage is the likely cause."""
    is_sound = checked.ready is not None
    try:
        step(checked, *arguments)
    except Unreadable as error:
        checked.findings += [error.finding] * is_sound
        return False
    except UserCodeError:
        if is_sound:
            raise
        return False
    return True


def _identify(batch: Batch, members: Members) -> None:
    for checked in members:
        record, episode = checked.record, checked.episode
        record.length = record.recorded_length = len(episode.rows)
        record.fps, record.splits = episode.fps, tuple(episode.splits)
        record.skips_commands, record.frames_gained = episode.skips_commands, episode.frames_gained
        record.earlier_id = episode.earlier_id or (episode.earlier_hash or "")[:16] or None
    if ACTION not in batch.numbers:
        return
    marks = run_marks(batch.spans, batch.numbers[ACTION])
    of_actions = sketches_of(batch, ACTION)
    sketches = np.hstack([of_actions, sketches_of(batch, STATE)])
    found = zip(members, episode_ids(batch), batch.spans.slices, sketches, strict=True)
    for checked, id_, own, sketch in found:
        checked.record.id, checked.record.action_width = id_, of_actions.shape[1]
        checked.arrays |= {"marks": marks[own].tobytes(), "sketch": sketch.tobytes()}


def _steps(source: Source, edit: Edit | None) -> Transforms:
    return (*source.transforms, *((edit and edit.transforms) or ()))


def _forgive_after_cut(checked: CheckedEpisode, cut: tuple[int, int], steps: Transforms) -> None:
    """Only after it: rows that are out of step before a cut leave its images in doubt."""
    record, stop = checked.record, cut[1] + frames_ahead(steps)
    checked.numbering = {key: values[:stop] for key, values in checked.numbering.items()}
    # These faults of a reader name their first frame, and say nothing of those before.
    timed = [f for f in checked.findings if f.code in ("stale-value", "timestamp-gap")]
    late = [f for f in timed if f.frames and f.frames[0] >= stop]
    checked.findings = [finding for finding in checked.findings if finding not in late]
    if cut[1] > record.length:
        problem = f"The edit of {record.id} keeps frames {list(cut)}, of {record.length}."
        checked.findings.append(Finding("setting-wrong", problem, _CORRECT_THE_CUT))


def _transform(checked: CheckedEpisode, recipe: Recipe, edit: Edit | None) -> None:
    episode, id_, count = checked.episode, checked.record.id, len(checked.episode.rows)
    steps, cut = _steps(recipe.source, edit) if id_ else (), edit.frames if edit else None
    left, groups = range(count), in_groups(steps)
    for done, (at, *joined) in enumerate(groups):
        step, before = steps[at], episode
        if step.python:
            seen = ImageSteps.of(recipe, edit).before(at)
            episode = run_transform(recipe.code[step.python], episode, seen, id_)
        elif step.shift:
            episode, lost = shifted(episode, [s for n in (at, *joined) if (s := steps[n].shift)])
            left = left[lost : lost + len(episode.rows)]
        elif not step.image_step:  # Those come last, so that the checks see the recorded images.
            later = [steps[n] for own in groups[done:] for n in own]
            first = left.start + moved_by(later, getattr(step, step.kind).feature)
            episode = apply_transform(episode, step, first, _within(rows_left(later, left), cut))
        if at >= len(recipe.source.transforms):
            episode = _as_corrected(episode, before, step.kind)
    kept = _within(left, cut)
    if cut:
        if not kept:
            problem = f"The edit keeps frames {list(cut)}, which `shift` cuts off."
            raise Unreadable("setting-wrong", problem, _CORRECT_THE_CUT)
        timeline = Timeline.of_frames(kept.start - left.start, kept.stop - left.start)
        has_outcome = not isinstance(edit, EarlierSegment)
        episode = retimed(episode, timeline, is_cut=True, has_outcome=has_outcome)
    checked.episode, checked.first_row = episode, kept.start
    checked.shifts = {name: moved_by(steps, name) for name in episode.cameras}
    checked.add(episode.findings)


def _within(rows: range, cut: tuple[int, int] | None) -> range:
    return range(max(rows.start, cut[0]), min(rows.stop, cut[1])) if cut else rows


def _as_corrected(episode: Episode, before: Episode, kind: str) -> Episode:
    """One episode's values are put right, so they mean what those of the others do."""
    episode = replace(episode, built_range=before.built_range)
    if kind in _RESHAPING:
        return episode
    return replace(episode, meanings=before.meanings, modality=before.modality, notes=before.notes)


def _relabelled(episode: Episode, edit: Edit | None) -> Episode:
    """An edit changes the labels also of a damaged episode, since the filter may ask for them."""
    if edit and edit.task is not None:
        text = repeated_text(edit.task, len(episode.rows))
        episode = with_pointers_following(with_column(episode, TASK, text), episode)
    return replace(episode, success=edit.success) if edit and edit.success is not None else episode


def _annotate(checked: CheckedEpisode, edit: Edit) -> None:
    checked.episode = annotated(checked.episode, edit, checked.first_row)


def _check_values(batch: Batch, members: Members, source: Source) -> Batch:
    source = source.with_range(members[0].episode.built_range)
    for at, fault in value_faults(batch, source, [checked.first_row for checked in members]):
        members[at].add([fault])
    return batch


def _watch(checked: CheckedEpisode, source: Source) -> None:
    """After shifts and cuts, because those decide which images are kept."""
    checked.watched = watch_cameras(checked.episode)
    for name, footage in checked.watched.items():
        checked.findings += image_faults(_subject(checked, name, source), footage)


def _tap_cameras(checked: CheckedEpisode, source: Source) -> None:
    if cameras := checked.episode.cameras:
        checked.watches = {name: Watch(_subject(checked, name, source)) for name in cameras}
        tapped = {name: watch.tapped() for name, watch in checked.watches.items()}
        checked.episode = replace(checked.episode, cameras=tapped)


def _subject(checked: CheckedEpisode, name: str, source: Source) -> Subject:
    key = checked.camera_keys.get(name, name)
    return Subject(checked.episode, name, key, checked.first_image(name), source)


def _label(batch: Batch, members: Members) -> None:
    for checked, tasks in zip(members, batch.texts[TASK], strict=True):
        record, episode = checked.record, checked.episode
        record.tasks, record.success = tuple(dict.fromkeys(tasks)), episode.success
        if episode.metadata:
            record.metadata = json.dumps(dict(episode.metadata), sort_keys=True)


def _remarks(checked: CheckedEpisode, source: Source) -> Iterator[Finding]:
    is_blank = not all(any(map(str.isalnum, task)) for task in checked.record.tasks)
    if is_blank and not any(finding.code == "task-dangling" for finding in checked.findings):
        advice = "An edit can give it one."
        yield Finding("task-blank", "The task text is blank.", advice, fixes=(_ONE_TASK,))
    if checked.record.success is False:
        yield Finding("episode-failed", "The episode is marked as failed.", fixes=(_NO_FAILURES,))
    schema = checked.episode.rows.schema
    if STATE not in schema.names and source.state != () and not is_dropped(source, STATE):
        others = listed((c.name for c in schema if is_numeric(c.type) and c.name != ACTION), 30)
        problem = f"No state was found, so the output has none. Other columns: {others}."
        yield Finding("state-missing", problem, fixes=_STATES)


def _has_motion(checked: CheckedEpisode) -> bool:
    return checked.record.id is not None and not any(
        f.code in (*_BREAKS, "action-not-finite") or (f.code, f.feature) == ("not-finite", STATE)
        for f in checked.findings
    )


def _find_idle_ends(batch: Batch, members: Members, source: Source) -> None:
    ranges = source.with_range(members[0].episode.built_range).action_range
    for at, start, stop in moving_stretches(batch, ranges):
        checked = members[at]
        first, count = checked.first_row, len(checked.episode.rows)
        start = start if _rests_at(checked.episode, 0) else 0
        stop = stop if _rests_at(checked.episode, -1) else count
        if (start, stop) == (0, count):
            continue
        frames = (first, first + start) if start else (first + stop, first + count)
        problem = f"The action holds still for the first {start} and last {count - stop} of "
        problem += f"{count} frames."
        finding = Finding("idle-ends", problem, feature=ACTION, frames=frames, fixes=(_TRIM,))
        if source.trim_idle:
            checked.episode = trimmed(checked.episode, start, stop)
            start = stop - len(checked.episode.rows)
            checked.first_row += start
            checked.watched = {name: own.cut(start, stop) for name, own in checked.watched.items()}
            problem += f" Trimming them left {stop - start} frames."
            finding = replace(finding, problem=problem, fixes=(), grade="note")
        checked.findings.append(finding)


def _rests_at(episode: Episode, frame: int) -> bool:
    """A delta or a velocity that holds its value still moves the robot, unless that is zero."""
    signs, actions = signs_of(episode), to_matrix(episode.rows[ACTION])
    dimensions = with_signs(episode.meanings[ACTION], signs).dimensions
    is_rate = [
        own.action_type in ("delta", "velocity") or sign == RATE
        for own, sign in zip(dimensions, signs, strict=True)
    ]
    speeds = abs(actions - [own.zero for own in dimensions])[:, is_rate]
    return bool((speeds[frame] <= 0.02 * speeds.max(initial=0)).all())


def _measure(batch: Batch, members: Members) -> None:
    first_rows, watched = [c.first_row for c in members], [c.watched for c in members]
    signals = take_signals(batch, first_rows, watched)
    for checked, (measured, packed, moments) in zip(members, signals, strict=True):
        checked.record.measured = measured if checked.ready else measured._replace(is_damaged=True)
        checked.arrays |= {"signals": packed, "moments": moments}


def _prepare(checked: CheckedEpisode, recipe: Recipe, edit: Edit | None) -> None:
    before, steps = checked.episode, ImageSteps.of(recipe, edit)
    checked.camera_marks = [steps.mark(name, camera) for name, camera in before.cameras.items()]
    source = recipe.source.with_range(before.built_range)
    episode = resampled(before, recipe.embodiment.fps, checked.record.signs)
    if episode is not before and checked.ready:
        checked.add(_summed_beyond_range(episode, source))
    checked.episode = episode = conform(episode, source, steps, recipe.embodiment, recipe.video)
    checked.stretch = before.fps / episode.fps if before.fps and episode.fps else 1
    for check in map(recipe.code.__getitem__, recipe.checks):
        found = run_check(check, episode, checked.record.id, checked.first_row, checked.stretch)
        checked.findings += found


def _summed_beyond_range(episode: Episode, source: Source) -> Iterator[Finding]:
    actions, names = to_matrix(episode.rows[ACTION]), episode.names.get(ACTION, ())
    for fault in action_faults(actions, source.action_range, names=names):
        problem = f"Summed to {episode.fps:g} fps, {fault.problem}"
        wider = fix("If the robot can take such steps, allow them", *fault.fixes[0].changes)
        yield replace(fault, problem=problem, frames=None, fixes=(wider,))


def _find_dead_cameras(checked: CheckedEpisode) -> None:
    """A sound episode's cameras are looked at when they are stored."""
    faulty = {finding.feature for finding in errors_in(checked.findings)}
    for name, watch in checked.watches.items():
        if name not in faulty:
            checked.findings += watch.faults()
