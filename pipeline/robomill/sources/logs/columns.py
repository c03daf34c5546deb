"""Turn the numbers of each topic into a column, by what they mean."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from robomill.core.columns import MAX_VALUES_PER_FRAME, table_of, to_column
from robomill.core.episode import Episode
from robomill.core.findings import Unreadable, listed
from robomill.core.fixes import AskOption, WidenOption, asking, fix
from robomill.core.meaning import Kind, Meaning
from robomill.core.timeline import Array, Timeline, Times, latest
from robomill.core.vocabulary import is_gripper, words_of
from robomill.sources.logs.align import Alignment, Role, Stream
from robomill.sources.logs.cadence import RAGGED_END, SECOND, is_sent_on_change
from robomill.sources.logs.kinds import command_meaning, kept_meaning
from robomill.sources.logs.messages import Label
from robomill.sources.logs.signals import Signal, Track
from robomill.sources.logs.topics import is_hand
from robomill.sources.parts import Parts
from robomill.sources.recording import Recording
from robomill.sources.selection import action_as_recorded

_SETTLING = SECOND // 2
_SAME_PLACE = 0.05  # As a share of the largest command.


@dataclass
class Column:
    signal: Signal
    role: Role
    labels: list[Label]
    tracks: list[Track]
    declared: Meaning
    meaning: Meaning  # With what the settings say.
    is_hand: bool
    window: int | None = None  # From `samples_per_frame`.
    streams: list[Stream] = field(default_factory=list)  # One for each track.

    @property
    def key(self) -> str:
        return self.signal.key

    @property
    def names(self) -> list[str]:
        return list(map(str, self.labels)) if self.signal.joints.issuperset(self.labels) else []


def stated(recording: Recording, key: str, setting: Mapping[str, object]) -> str | None:
    """Return the name by which a setting means this key: its own, or its column's."""
    rename, name = recording.source.rename, recording.column_name(key)
    return next((n for n in (key, rename.get(key), rename.get(name), name) if n in setting), None)


def plan_columns(
    recording: Recording,
    types: Mapping[str, str],
    signals: Sequence[Signal],
    state: Sequence[str],
    action: Sequence[str],
    span: range,
) -> list[Column]:
    source, columns = recording.source, {}
    order = [label for signal in signals if signal.key in state for label in signal.labels()]
    for signal in [signal for signal in signals if signal.series]:
        key, labels, kind = signal.key, signal.labels(), types.get(signal.topic, "")
        role: Role = "action" if key in action else "state" if key in state else "kept"
        if (window := source.samples_per_frame.get(key)) and signal.joints:
            labels.sort(key=str)  # A matrix carries no names that could show another order.
        elif signal.joints and set(labels) <= set(order):
            labels.sort(key=order.index)  # Commands follow the state's order of the same joints.
        tracks, declared = signal.tracks(labels), Meaning()
        if role == "action":
            declared = command_meaning(signal, kind, labels)
        elif role == "kept" and not window:
            declared = kept_meaning(signal, kind, labels, tracks)
        meaning = declared = replace(declared, listed=signal.misfit)
        if role == "kept" and (name := stated(recording, key, source.kinds)):
            meaning = Meaning(source.kinds[name])
        hand = is_hand(key, kind)
        columns[key] = Column(signal, role, labels, tracks, declared, meaning, hand, window)
    _settle_action(recording, [columns[key] for key in action])
    for column in columns.values():
        column.streams = [_stream(column, track, span) for track in column.tracks]
    _admit_late_arms([columns[key] for key in action], order)
    return list(columns.values())


def _admit_late_arms(columns: Sequence[Column], measured: Sequence[Label]) -> None:
    """One arm's work is not cut because another, whose joints are measured, begins later."""
    first = min((s.first for own in columns for s in own.streams if s.wait == np.inf), default=0)
    for column in columns:
        for at, (track, stream) in enumerate(zip(column.tracks, column.streams, strict=True)):
            is_measured = all(column.labels[place] in measured for place in track.places)
            if column.names and is_measured and stream.first - first > RAGGED_END:
                column.streams[at] = replace(stream, may_be_late=True)


def _settle_action(recording: Recording, columns: Sequence[Column]) -> None:
    """The settings speak of the whole action, which only `select` puts together."""
    if not columns:
        return
    sample = Episode(
        table_of({own.key: to_column(np.zeros((1, len(own.labels)))) for own in columns}),
        names={own.key: own.names for own in columns if own.names},
        meanings={own.key: own.declared for own in columns},
    )
    dimensions = iter(action_as_recorded(recording.source, sample, [own.key for own in columns]))
    for column in columns:
        column.meaning = column.declared.with_dimensions(next(dimensions) for _ in column.labels)


def _stream(column: Column, track: Track, span: range) -> Stream:
    signal, (places, times, values) = column.signal, track
    dimensions = column.meaning.picked(places).dimensions
    kind: Kind = column.meaning.kind or "measurement"
    if column.window:
        return Stream(column.key, times, column.role, "label")  # Which takes no later sample.
    if kind == "measurement":
        # Where a state is only sent as it changes, the next message says nothing of the present.
        holds = is_sent_on_change(times, values, span)
        return Stream(column.key, times, column.role, "label" if holds else kind)
    kind = "increment" if any(own.kind == "increment" for own in dimensions) else kind
    is_grip = bool(dimensions) and (column.is_hand or all(is_gripper(d.group) for d in dimensions))
    is_rate = any(own.action_type in ("delta", "velocity") for own in dimensions)
    sent = np.sort(signal.sent) if signal.has_plans else times
    values = np.zeros((len(sent), 1)) if signal.has_plans else values
    # A flag that is only ever sent when it is true says nothing in between.
    is_sparse = is_sent_on_change(sent, values, span, is_grip or not dimensions, is_rate)
    is_sparse |= kind == "event" and bool(values.all())
    ahead = int(times[-1] - sent[-1])
    return Stream(column.key, times, column.role, kind, is_sparse, is_grip, ahead)


def add_columns(parts: Parts, columns: Sequence[Column], aligned: Alignment) -> None:
    filled: dict[str, Array] = {}
    for column in columns:
        shape = (parts.count, *filter(None, [column.window]), len(column.labels))
        if np.prod(shape[1:], dtype=float) > MAX_VALUES_PER_FRAME:
            problem = f"{column.key} would have more than {MAX_VALUES_PER_FRAME:,} values a frame."
            raise Unreadable("limit-exceeded", problem, "Lower `samples_per_frame`.")
        values = filled[column.key] = np.zeros(shape)
        for track, stream in zip(column.tracks, column.streams, strict=True):
            timeline = aligned.timelines[stream]
            values[..., track.places] = _sampled(parts, column, track, stream, timeline)
    measured = [(own, filled[own.key]) for own in columns if own.streams[0].kind == "measurement"]
    for column in columns:
        for track, stream in zip(column.tracks, column.streams, strict=True):
            rows = aligned.timelines[stream].rows
            if stream.kind != "measurement" and rows[0] < stream.first:
                _before_first(parts, column, track, rows, filled[column.key], measured)
            if stream.is_sparse and stream.kind in ("target", "label") and len(rows) > 1:
                parts.note(f"{column.key} is sent only on change; each value holds until the next.")
        parts.columns[column.key] = to_column(filled[column.key])
        if column.declared != Meaning():
            parts.meanings[column.key] = column.declared


def _sampled(
    parts: Parts, column: Column, track: Track, stream: Stream, timeline: Timeline
) -> Array:
    _, times, values = track
    if column.window:
        return _windows(parts, column, track, timeline, column.window)
    if dimensions := column.meaning.picked(track.places).dimensions:
        rate = len(times) * 1e9 / max(1, times[-1] - times[0])
        return timeline.commands(values, times, dimensions, rate)
    if stream.kind == "event" and stream.is_sparse:  # Each message is a pulse by itself.
        times, values = times.repeat(2), values.repeat(2, axis=0)
        values[1::2] = 0
    if stream.kind in ("event", "increment"):
        times = timeline.within(times)
    elif column.role == "kept" and 0 < 2 * stream.interval <= SECOND / (parts.source.fps or 1e9):
        parts.note(f"{column.key} is faster than the frames; `samples_per_frame` keeps it all.")
    return timeline.apply(values, times, stream.kind)


def _windows(parts: Parts, column: Column, track: Track, timeline: Timeline, size: int) -> Array:
    """The oldest sample comes first. The first of all stands in for those before it."""
    newest = latest(track.times, timeline.rows)
    if (needed := int(np.diff(newest).max(initial=1))) > size:
        problem = f"{column.key} has up to {needed} samples in a frame, and only {size} are kept."
        more = fix("Keep them all", WidenOption("samples_per_frame", {column.key: needed}))
        parts.report("samples-lost", problem, more, feature=column.key)
    order = f" Its joints are {listed(column.names, 60)}." * bool(column.names)
    parts.note(f"{column.key} holds the last {size} samples in each frame, oldest first.{order}")
    return track.values.take(newest[:, None] + np.arange(1 - size, 1), axis=0, mode="clip")


def _before_first(
    parts: Parts,
    column: Column,
    track: Track,
    rows: Times,
    values: Array,
    measured: Sequence[tuple[Column, Array]],
) -> None:
    """ros2_control's gripper and trajectory controllers hold the position that they start in."""
    key, count = column.key, int(rows.searchsorted(track.times[0]))
    meaning = column.meaning
    kinds: Sequence[str] = [own.kind for own in meaning.dimensions] or [
        meaning.kind or "" for _ in column.labels
    ]
    places = [at for at in track.places if kinds[at] in ("target", "label")]
    if not places or column.window:
        return
    if name := stated(parts.recording, key, parts.source.fill):
        values[:count, places] = filler(parts.source.fill[name], key, len(column.labels))[places]
        parts.note(f"Before its first message, {key} is as `fill` says.")
        return
    commands = values[count:, places]
    starts = [
        positions[:count]
        for positions in _counterparts(column, places, measured)
        if _follows(positions[count:], commands, rows[count:])
    ]
    if starts and np.ptp(starts, axis=0).max() <= _SAME_PLACE * abs(commands).max():
        values[:count, places] = starts[0]
        parts.note(f"Before its first message, {key} is the measured position.")
        return
    values[:count, places] = 0
    problem = (
        f"{key} is first sent {(track.times[0] - rows[0]) / SECOND:.3g} s into the episode, and "
        "no measured position in the same units tells its value until then."
    )
    words = f"Give {key} the value that it starts with"
    advice = ["If each message is an event, say so in `kinds`."] * (column.role == "kept")
    parts.report("setting-needed", problem, *advice, fix(words, AskOption("fill", {key: 0})))


def filler(value: Any, key: str, width: int) -> Array:
    if isinstance(value, str) or np.shape(value) not in ((), (width,)):
        problem = f"`fill` must give {key} one number, or a list of {width}."
        raise Unreadable("setting-wrong", problem, asking("Correct it", "fill"))
    return np.broadcast_to(np.array(value, float), width)


def _counterparts(
    column: Column, places: Sequence[int], measured: Sequence[tuple[Column, Array]]
) -> Iterator[Array]:
    """Measurements that may be of the same joints: by name, or as a gripper of the same side."""
    joints = [column.labels[at] for at in places]
    dimensions = column.meaning.picked(places).dimensions
    if not dimensions or any(own.action_type == "velocity" for own in dimensions):
        return
    is_grip = column.is_hand or all(is_gripper(own.group) for own in dimensions)
    for other, values in measured:
        if column.names and set(joints) <= set(other.names):
            yield values[:, [other.labels.index(joint) for joint in joints]]
        elif is_grip:
            grips = [
                at
                for at, label in enumerate(other.labels)
                if other.is_hand or is_gripper(str(label))
                if not {"left", "right"} <= set(words_of(f"{column.key} {other.key} {label}"))
            ]
            choices = [[at] for at in grips] if len(joints) == 1 else [grips]
            yield from (values[:, own] for own in choices if len(own) == len(joints))


def _follows(positions: Array, commands: Array, rows: Times) -> bool:
    """Whether every command that was held has been reached, or else the motion is tracked.

    Zero is the same in any unit, and so proves nothing.
    """
    if not len(rows):
        return False
    reach = _SAME_PLACE * abs(commands).max()
    is_held = abs(commands - commands[latest(rows, rows - _SETTLING)]).max(axis=1) <= reach
    is_held &= (rows - rows[0] >= _SETTLING) & (abs(commands).max(axis=1) > reach)
    ends = is_held & ~np.r_[is_held[1:], False]
    misses = abs(positions - commands).max(axis=1)
    if ends.any():
        return bool((misses[ends] <= reach).all())
    is_moving = np.median(abs(commands - commands[0]).max(axis=1)) > 4 * reach
    return bool(is_moving and np.median(misses) <= 2 * reach)
