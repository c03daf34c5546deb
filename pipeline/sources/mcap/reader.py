"""The MCAP reader."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from pipeline.findings import Unreadable, listed
from pipeline.settings import Source
from pipeline.sources.columns import to_column
from pipeline.sources.episode import TASK, TIMESTAMP, Episode, Recording
from pipeline.sources.files import visible
from pipeline.sources.mcap.align import align, latest
from pipeline.sources.mcap.cameras import CAMERA_TYPES, first_decodable, pictures
from pipeline.sources.mcap.log import Log
from pipeline.sources.mcap.values import VALUE_TYPES, Signal
from pipeline.sources.parts import Parts
from pipeline.sources.selection import is_dropped
from pipeline.video.index import Ints

_FILLER_WORDS = ("camera", "image_raw", "image", "compressed", "video", "color", "rgb")


def open_recording(path: Path, source: Source) -> Recording:
    return McapRecording(path, source)


@dataclass
class _Heard:
    cameras: dict[str, list[int]]
    signals: list[Signal]
    tasks: list[tuple[int, str]] = field(default_factory=list)


class McapRecording(Recording):
    format = "MCAP"

    def __init__(self, path: Path, source: Source) -> None:
        super().__init__(path, source)
        self._log = Log(visible(path.glob("*.mcap")) if path.is_dir() else [path])
        number = re.fullmatch(r"episode_?(\d{1,9})", path.stem)
        self.numbered = number is not None
        self.numbers = [int(number[1]) if number else 0] if self._log.types else []
        self.metadata = {"topics": dict(sorted(self._log.types.items()))}

    def column_name(self, key: str) -> str:
        return re.sub("[/:]", ".", key.strip("/"))

    def camera_name(self, key: str) -> str:
        def short(topic: str) -> str:
            return "_".join(word for word in topic.split("/") if word and word not in _FILLER_WORDS)

        is_unique = [short(topic) for topic in self._camera_topics].count(short(key)) <= 1
        name = short(key) if is_unique and short(key) else key.strip("/").replace("/", "_")
        return f"observation.images.{name}"

    @property
    def _camera_topics(self) -> list[str]:
        return sorted(topic for topic, kind in self._log.types.items() if kind in CAMERA_TYPES)

    def _value_keys(self, setting: str, given: Sequence[str] | None, hint: str) -> Sequence[str]:
        if given is not None:
            return given
        topics = [
            t for t, kind in self._log.types.items() if kind in VALUE_TYPES and re.search(hint, t)
        ]
        if len(topics) > 1 or (not topics and setting == "action"):
            problem = f"The log does not say which topic is the {setting}. It has {self._topics}."
            raise Unreadable("setting-needed", problem, f"Name the topics with `{setting}`.")
        return topics

    @property
    def _topics(self) -> str:
        return listed((f"{topic} ({kind})" for topic, kind in sorted(self._log.types.items())), 40)

    def read(self, position: int) -> Episode:
        source, log = self.source, self._log
        state_keys = self._value_keys("state", source.state, "state")
        action_keys = self._value_keys("action", source.action, "cmd|command|action")
        cameras = self._camera_topics if source.cameras is None else list(source.cameras.values())
        cameras = [
            topic for topic in cameras if not is_dropped(source, topic, self.camera_name(topic))
        ]
        signals = [Signal(key) for key in dict.fromkeys([*state_keys, *action_keys, *source.keep])]
        task_topic = (
            (source.task_key or "/task") if (source.task_key or "/task") in log.types else None
        )
        heard = self._listen(cameras, signals, task_topic)
        skipped = {topic: first_decodable(log, topic) for topic in cameras}
        camera_times = {t: _ascending(t, times[skipped[t] :]) for t, times in heard.cameras.items()}
        series = {(s.key, name): one for s in signals for name, one in s.series.items()}
        orders = {at: np.argsort(one.times, kind="stable") for at, one in series.items()}
        signal_times = {
            f"{k}[{n}]": np.array(one.times)[orders[k, n]] for (k, n), one in series.items()
        }
        causal = {f"{key}[{name}]" for key, name in series if key not in action_keys}
        aligned = align(camera_times | signal_times, causal, source.fps, source.max_staleness)
        parts = Parts(self, len(aligned.times), findings=aligned.findings)
        names = {}
        for signal in signals:
            joints = _joint_order(signal, signals[0])
            rows = [orders[signal.key, j][aligned.picks[f"{signal.key}[{j}]"]] for j in joints]
            values = [
                np.array(signal.series[j].values)[at] for j, at in zip(joints, rows, strict=True)
            ]
            parts.columns[signal.key] = to_column(np.column_stack(values))
            if all(isinstance(joint, str) for joint in joints):
                names[signal.key] = [str(joint) for joint in joints]
        for topic in cameras:
            picks = (aligned.picks[topic] + skipped[topic]).tolist()
            parts.add_camera(topic, functools.partial(pictures, log, topic, picks))
            if log.types[topic] == "CompressedVideo":
                parts.notes.append(f"{topic} is re-encoded, because it is put on a fixed rate.")
        for topic in sorted(log.types.keys() - {*cameras, task_topic, *(s.topic for s in signals)}):
            parts.leave_out(topic, "a topic that the settings do not use")
            parts.unread.append(self.camera_name(topic))
        self._describe_clock(parts, next(iter({**camera_times, **signal_times}.items())))
        if heard.tasks:
            times, texts = zip(*sorted(heard.tasks), strict=True)
            parts.add_texts(TASK, [texts[at] for at in latest(np.array(times), aligned.times)])
        task = None if heard.tasks else self._stated_task()
        return parts.episode(task, state_keys=state_keys, action_keys=action_keys, names=names)

    def _describe_clock(self, parts: Parts, leader: tuple[str, Ints]) -> None:
        name, times = leader
        parts.notes.append(
            f"Rows follow {name} by {self.source.clock}, with the latest state and nearest action."
        )
        if self.source.fps:
            parts.columns[TIMESTAMP] = to_column(np.arange(parts.count) / self.source.fps)
        if times[-1] > times[0]:
            rate = (len(times) - 1) * 1e9 / float(times[-1] - times[0])
            parts.notes.append(
                f"{name} runs at about {rate:.2g} Hz."
                if rate < 10
                else f"{name} runs at about {rate:.0f} Hz."
            )

    def _listen(self, cameras: list[str], signals: list[Signal], task_topic: str | None) -> _Heard:
        heard = _Heard({topic: [] for topic in cameras}, signals)
        for topic in (*cameras, *(signal.topic for signal in signals)):
            if topic not in self._log.types:
                problem = f"`{topic}` is no topic of this recording. It has {self._topics}."
                raise Unreadable(
                    "key-missing", problem, "Correct the topic, or exclude the recording."
                )
        for entry in self._log.entries({*cameras, *(s.topic for s in signals), task_topic or ""}):
            time = entry.time(self.source.clock)
            if entry.topic in heard.cameras:
                heard.cameras[entry.topic].append(time)
            if entry.topic == task_topic:
                heard.tasks.append((time, str(entry.content.data)))
            for signal in signals:
                if signal.topic == entry.topic:
                    signal.add(time, entry.content)
        silent = [t for t, times in heard.cameras.items() if not times] + [
            s.key for s in signals if not s.series
        ]
        if silent:
            problem = f"Nothing was recorded on {listed(silent)}."
            raise Unreadable(
                "key-missing", problem, "Exclude the recording, or choose other topics."
            )
        return heard

    def _stated_task(self) -> str | None:
        """`task_key` may name a key of a metadata record, as `key` or `record/key`."""
        wanted = self.source.task_key or "task"
        for name, record in self._log.metadata.items():
            for key, text in record.items():
                if wanted in (key, f"{name}/{key}"):
                    return text
        if self.source.task_key:
            problem = (
                f"`task_key` needs {wanted}, which is no topic with messages and no metadata key."
            )
            raise Unreadable("key-missing", problem, "Correct `task_key`.")
        return None


def _ascending(topic: str, times: list[int]) -> Ints:
    ordered = np.array(times, np.int64)
    if (np.diff(ordered) < 0).any():
        problem = f"The times of {topic} go back at message {np.argmax(np.diff(ordered) < 0) + 1}."
        raise Unreadable(
            "timestamp-order", problem, "Try another `clock`, or exclude the recording."
        )
    return ordered


def _joint_order(signal: Signal, first: Signal) -> list[str | int]:
    """Commands follow the state's order of joints, where both name the same ones."""
    order = list(first.series)
    if set(signal.series) <= set(order):
        return sorted(signal.series, key=order.index)
    return list(signal.series)
