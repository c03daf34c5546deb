"""One log as one episode, with its topics put on one clock."""

import re
import statistics
from array import array
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from robomill.core.columns import to_column
from robomill.core.episode import TIMESTAMP, Episode
from robomill.core.findings import Finding, Lacking, Unreadable, listed
from robomill.core.fixes import SetOption, WidenOption, dropping, fix
from robomill.core.settings.schema import Source
from robomill.core.timeline import Times, latest, nearest
from robomill.sources.bag_parts import part_number, parts_of
from robomill.sources.logs import topics
from robomill.sources.logs.align import OTHER_CLOCK, Alignment, Stream, align
from robomill.sources.logs.cadence import SECOND
from robomill.sources.logs.cameras import add_camera, first_decodable
from robomill.sources.logs.columns import Column, add_columns, filler, plan_columns, stated
from robomill.sources.logs.log import Entry
from robomill.sources.logs.messages import stamp_of
from robomill.sources.logs.opening import open_log
from robomill.sources.logs.signals import Signal
from robomill.sources.parts import Parts, keeping
from robomill.sources.recording import Recording
from robomill.sources.success import outcome_named

_AS_VECTOR = "If it belongs to the state or action, name it in `state` or `action`."
_BY_STAMPS = fix("If all stamps are by one clock, go by them", SetOption("clock", "message"))
_FILLER_WORDS = ("camera", "image_raw", "image", "compressed", "video", "color", "rgb")
# The messages whose stamps are looked at. Decoding every image for that would be slow.
_STAMPS_SAMPLED = range(0, 100, 5)
_LONGEST_DELAY_SECONDS = 2  # Stamps that are further off are by another clock.


@dataclass
class _Topic:
    """What the one pass over the log keeps of a topic."""

    clock: str
    signals: list[Signal]
    times: "array[int]" = field(default_factory=lambda: array("q"))
    delays: list[float] = field(default_factory=list)  # Seconds from a stamp to its message's time.
    first: Entry | None = None
    last: Entry | None = None

    def add(self, entry: Entry) -> None:
        time = entry.time(self.clock)
        if len(self.times) in _STAMPS_SAMPLED and (stamp := stamp_of(entry.content)):
            self.delays.append((time - stamp) / 1e9)
        self.times.append(time)
        self.first, self.last = self.first or entry, entry
        # By its own clock a trajectory is already at its start, so no wait is added.
        sent = time if self.clock == "message" else entry.publish_time
        for signal in self.signals:
            signal.add(time, sent, entry.content)


class LogRecording(Recording):
    own_settings = ("clock", "join_parts", "max_staleness", "samples_per_frame")
    has_groups = False

    def __init__(self, path: Path, source: Source) -> None:
        super().__init__(path, source)
        self._later = parts_of(path)[1:] if source.join_parts else []
        self._log = log = self.enter_context(open_log(path, self._later))
        self.format = log.format
        if source.clock == "publish_time" and not log.has_publish_times:
            self.close()
            problem = f"`clock` is publish_time, which a {self.format} does not store."
            logged = fix("Go by the times of recording", SetOption("clock", "log_time"))
            raise Unreadable("setting-wrong", problem, fixes=(logged, _BY_STAMPS))
        self._cameras = sorted(t for t, kind in log.types.items() if kind in topics.CAMERA_TYPES)
        self.number_by_name(path.stem)
        self.numbers = self.numbers if log.types else []
        self.metadata = {"topics": dict(sorted(log.types.items()))}

    def column_name(self, key: str) -> str:
        return re.sub("[/:]", ".", key.strip("/"))

    def camera_name(self, key: str) -> str:
        def short(topic: str) -> str:
            return "_".join(word for word in topic.split("/") if word and word not in _FILLER_WORDS)

        is_unique = [short(topic) for topic in self._cameras].count(short(key)) <= 1
        name = short(key) if is_unique and short(key) else key.strip("/").replace("/", "_")
        return f"observation.images.{name}"

    def fills(self, key: str) -> bool:
        return key.partition(":")[0] in self._log.types or key in (self.source.action or ())

    def unused_settings(self) -> Iterator[Finding]:
        yield from super().unused_settings()
        limits = self.source.max_staleness
        known = {*self._log.types, *(self.source.action or ()), "default"}
        if isinstance(limits, dict) and (unknown := sorted(limits.keys() - known)):
            problem = f"`max_staleness` names {listed(unknown)}, which is no topic of this log."
            yield Finding("setting-unused", problem, "Correct the topic.")

    def read(self, position: int) -> Episode:
        source, log = self.source, self._log
        usable = {t: k for t, k in log.types.items() if t in log.spoken and not self._drops(t)}
        action = topics.action_topics(usable) if source.action is None else source.action
        state = topics.state_topics(usable, action) if source.state is None else source.state
        keys = dict.fromkeys([*state, *action, *self._kept_keys(), *source.samples_per_frame])
        usual = dict.fromkeys(() if source.state else state, "state")
        usual |= dict.fromkeys(() if source.action else action, "action")
        signals = [Signal(key, key not in (*state, *action), usual.get(key)) for key in keys]
        task = Signal(source.task_key or "/task", may_be_text=True)
        has_task = task.topic in log.types and (source.task_key or not self._drops(task.topic))
        chosen = self._cameras if source.cameras is None else source.cameras.values()
        cameras = [topic for topic in chosen if not self._drops(topic)]
        flags = self._success_flags()
        if taken := source.samples_per_frame.keys() & {*state, *action, *self._cameras}:
            problem = f"`samples_per_frame` is for further columns, not {listed(sorted(taken))}."
            raise Unreadable("setting-wrong", problem, "Name a field of it, as in topic:position.")
        # A gripper may not be commanded at all.
        optional = [s for s in signals if s.key in action and s.key in source.fill]
        spoken = [s for s in signals if s not in optional or s.topic in log.types]
        heard = self._listen(cameras, [*spoken, task] if has_task else spoken, flags)
        timed = [own.times for topic, own in heard.items() if own.times and topic != task.topic]
        span = range(min(map(min, timed), default=0), max(map(max, timed), default=0) + 1)
        for signal in signals:
            if signal in optional and not signal.sent:
                value = source.fill[signal.key]
                signal.add(span[0], span[0], filler(value, signal.key, np.size(value)))
            signal.require_values()

        firsts = {topic: first for topic in cameras if (first := heard[topic].first)}
        skipped = {topic: first_decodable(log, first) for topic, first in firsts.items()}
        images = {t: _ascending(t, heard[t].times[count:]) for t, count in skipped.items()}
        columns = plan_columns(self, log.types, signals, state, action, span)
        streams = [Stream(topic, times, "camera") for topic, times in images.items()]
        streams += [stream for column in columns for stream in column.streams]
        aligned = align(streams, source.fps, source.staleness_of)

        parts = Parts(self, len(aligned.times), findings=aligned.findings)
        add_columns(parts, columns, aligned)
        _describe_columns(parts, columns, signals)
        for stream in streams[: len(images)]:
            picks = aligned.picks(stream) + skipped[stream.key]
            add_camera(parts, log, firsts[stream.key], picks.tolist())
        self._describe_parts(parts)
        self._describe_clock(parts, aligned.leader, heard)
        for key in state[:1]:
            _report_lags(parts, heard, skipped, key.partition(":")[0])
        _add_texts(parts, signals, task, aligned.times)
        used = heard.keys() - {task.topic} if has_task and not task.texts else heard.keys()
        self._account_for_the_rest(parts, used)
        self._add_metadata(parts, {topic: heard[topic].last for topic in flags})
        stated_task = next((own["task"] for own in log.records.values() if "task" in own), None)
        names = {own.key: own.names for own in columns if own.names and not own.window}
        commands = [own for own in streams if own.role == "action"]
        return parts.episode(
            state,
            action,
            stated_task,
            names=names,
            skips_commands=any((np.diff(aligned.picks(own)) != 1).any() for own in commands),
            frames_gained=_frames_gained(aligned, streams, columns, source.fps),
        )

    def _drops(self, topic: str) -> bool:
        return self.drops(topic, topic in self._cameras)

    def _kept_keys(self) -> list[str]:
        """`keep` may name a field, a topic, or the start of the topics below it."""
        keep, types = self.source.keep, self._log.types
        starts = tuple(f"{key.rstrip('/')}/" for key in keep if key not in types)
        kept = [t for t in sorted(types) if self.keeps(t) or t.startswith(starts)]
        kept = [t for t in kept if t not in self._cameras and not self._drops(t)]
        return [*kept, *(key for key in keep if ":" in key)]

    def _success_flags(self) -> list[str]:
        bools = [t for t, kind in self._log.types.items() if kind == "Bool" and not self._drops(t)]
        return [topic for topic in bools if outcome_named(topic.split("/")[-1]) is not None]

    def _listen(
        self, cameras: Sequence[str], signals: Sequence[Signal], flags: Sequence[str]
    ) -> dict[str, _Topic]:
        log, clock = self._log, self.source.clock
        wanted = dict.fromkeys([*cameras, *(signal.topic for signal in signals), *flags])
        if absent := [f"`{topic}`" for topic in wanted if topic not in log.types]:
            has = topics.described(log.types)
            problem = f"{listed(absent)} is not a topic of this recording. It has {has}."
            raise Lacking(problem, "Correct the topic.")
        heard = {}
        for topic in wanted:
            is_unstamped = clock == "message" and not log.has_own_clock(topic)
            own = [signal for signal in signals if signal.topic == topic]
            heard[topic] = _Topic("publish_time" if is_unstamped else clock, own)
        for entry in log.entries(list(heard)):
            heard[entry.topic].add(entry)
        if silent := [topic for topic in cameras if not heard[topic].times]:
            problem = f"Nothing was recorded on {listed(silent)}."
            raise Unreadable("key-missing", problem, dropping("Do without them", *silent))
        return heard

    def _describe_parts(self, parts: Parts) -> None:
        if self._later:
            parts.note("Numbered files that follow each other in time are joined (`join_parts`).")
        if self._later and (number := part_number(self.path)):
            problem = f"The take begins with part {number}, and recorders count from 0."
            parts.report("ends-cut", problem, "Look whether its start is missing.")

    def _describe_clock(self, parts: Parts, stream: Stream, heard: Mapping[str, _Topic]) -> None:
        clock, fps, note = self.source.clock, self.source.fps, parts.notes.append
        leader, times = stream.key, stream.times
        note(f"Rows follow {leader} by {clock}, with the nearest state and the command in force.")
        if fps:
            parts.columns[TIMESTAMP] = to_column(np.arange(parts.count) / fps)
        if times[-1] > times[0]:
            parts.measured_fps = rate = (len(times) - 1) * 1e9 / float(times[-1] - times[0])
            note(f"{leader} runs at about {rate:{'.2g' if rate < 10 else '.0f'}} Hz.")
        if unstamped := [topic for topic, own in heard.items() if own.clock != clock]:
            instead = "publish_time" if self._log.has_publish_times else "log_time"
            note(f"{listed(unstamped)}: no stamps, so timed by {instead}.")

    def _account_for_the_rest(self, parts: Parts, used: Collection[str]) -> None:
        log = self._log
        for topic in sorted(log.types.keys() - used):
            if not parts.is_wanted(topic, as_camera=topic in self._cameras):
                continue
            if topic not in log.spoken:
                parts.leave_out(topic, "which has no messages")
            elif topics.is_bookkeeping(topic, log.types[topic]):
                parts.leave_out(topic, "a topic about the robot's set-up or the recording")
            else:
                why = "a topic that the settings do not use"
                parts.lose(topic, why, _AS_VECTOR, keeping(topic))
        for key in self.source.keep:
            # It names no column, but is right if a topic at or below it is used.
            is_used = any(f"{topic}/".startswith(f"{key.rstrip('/')}/") for topic in used)
            if is_used and key not in parts.columns:
                parts.unread.append(key)
        for name in log.attachments:
            parts.lose(f"attachments/{name}", "a file attached to the log")

    def _add_metadata(self, parts: Parts, flags: Mapping[str, Entry | None]) -> None:
        for topic, last in flags.items():
            flag = getattr(last.content, "data", None) if last else None
            parts.add_attribute(topic, flag, topic.strip("/"))
        for name, record in self._log.records.items():
            for key, text in record.items():
                if name == "rosbag2":
                    parts.leave_out(f"{name}/{key}", "the bag's own index")
                    continue
                if key == self.source.task_key and parts.tasks is None:
                    parts.tasks = [text] * parts.count
                parts.add_attribute(f"{name}/{key}", text)


def _frames_gained(
    aligned: Alignment, streams: Sequence[Stream], columns: Sequence[Column], fps: float | None
) -> int:
    """How many frames earlier the episode starts than in release 0.2, whose cuts count from there.

    That waited for every topic, and then for a message of the first camera or joint.
    """
    half = int(SECOND / 2 / (fps or 30))
    begin = max(own.first - half * (own.role in ("camera", "action")) for own in streams)
    leader = streams[0]
    if leader.role != "camera":
        leader = min(columns[0].streams, key=lambda own: own.first)
    start = leader.times.take(leader.times.searchsorted(begin), mode="clip")
    return round(float(start - aligned.start) * (fps or 30) / SECOND)


def _describe_columns(parts: Parts, columns: Sequence[Column], signals: Sequence[Signal]) -> None:
    joints = [name for column in columns if column.role == "state" for name in column.names]
    for column in columns:
        _describe_fields(parts, column.signal, signals)
        if misfit := column.signal.misfit:
            width = len(column.labels)
            parts.note(f"{column.key} has {width} values, which {listed(misfit)} cannot label.")
        # A controller orders bare numbers by its own settings, which no message tells.
        is_bare = column.role == "action" and 0 in column.labels
        if is_bare and "action" not in parts.source.names and len(column.labels) == len(joints) > 1:
            parts.notes.append(
                f"{column.key} does not name its values. They stay in the order sent, which need "
                f"not be that of the state's {listed(joints)}; `names` can put the state in theirs."
            )


def _describe_fields(parts: Parts, signal: Signal, signals: Sequence[Signal]) -> None:
    reading = signal.reading
    if signal.has_plans:
        parts.notes.append(
            f"Each later point of a trajectory on {signal.topic} counts from its own time, or a "
            "far one from that of the point before, unless another trajectory has come by then."
        )
    read_apart = {s.path[0] for s in signals if s.topic == signal.topic and s.path}
    if others := [name for name in reading.passed_over if name not in read_apart]:
        parts.notes.append(f"{signal.key} gives {listed(reading.taken)}, not {listed(others)}.")
    for name in filter(reading.passed_over.get, others):
        key = f"{signal.key}{'.' if signal.path else ':'}{name}"
        parts.lose(key, "a field beside the one that is read", _AS_VECTOR, keeping(key))


def _report_lags(
    parts: Parts, heard: Mapping[str, _Topic], cameras: Collection[str], state: str
) -> None:
    source = parts.source
    usual = {topic: statistics.median(own.delays) for topic, own in heard.items() if own.delays}
    for topic in cameras:
        lag = usual[topic] - usual.get(state, 0) if topic in usual else 0
        if not 1 / (source.fps or 30) < abs(lag) < _LONGEST_DELAY_SECONDS:
            continue
        # No figure, since it differs between episodes and the report lists each text.
        when = "later" if lag > 0 else "earlier"
        problem = f"By its stamps, {topic} is paired with states that are {when} than its images"
        if abs(lag) > (limit := source.staleness_of(topic)):
            problem = f"{problem}, by more than {limit:g} s."
            accepting = fix("Accept it", WidenOption("max_staleness", {topic: abs(lag)}))
            parts.report("setting-needed", problem, _BY_STAMPS, accepting, feature=topic)
        else:
            parts.notes.append(f"{problem}, by more than a frame. `clock` can go by the stamps.")


def _add_texts(parts: Parts, signals: Sequence[Signal], task: Signal, times: Times) -> None:
    kinds, fill = parts.source.kinds, parts.source.fill
    for signal in [signal for signal in signals if signal.texts]:
        before = str(fill.get(stated(parts.recording, signal.key, fill) or "", ""))
        texts = _latest_texts([(-1, before), *signal.texts], times)
        if kinds.get(stated(parts.recording, signal.key, kinds) or "") == "event":
            texts = [""] * len(times)
            for time, text in signal.texts:
                (at,) = nearest(times, np.array([time]))
                texts[at] = f"{texts[at]}\n{text}".strip("\n")
        parts.add_texts(signal.key, texts)
    if task.texts:
        parts.tasks = _latest_texts(task.texts, times)


def _latest_texts(texts: Sequence[tuple[int, str]], times: Times) -> list[str]:
    ordered = sorted(texts, key=lambda timed: timed[0])
    return [ordered[at][1] for at in latest(np.array([time for time, _ in ordered]), times)]


def _ascending(topic: str, times: Sequence[int]) -> Times:
    ordered = np.array(times, np.int64)
    if (np.diff(ordered) < 0).any():
        problem = f"The times of {topic} go back at message {np.argmax(np.diff(ordered) < 0) + 1}."
        raise Unreadable("timestamp-order", problem, OTHER_CLOCK)
    return ordered


open_recording = LogRecording
