"""Diffusion Policy's replay buffer, which UMI uses too: all episodes joined in one store."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from robomill.core.episode import Episode
from robomill.core.findings import Finding, Unreadable, listed
from robomill.core.fixes import asking
from robomill.sources.carried_clock import STALLED, measure_rate
from robomill.sources.companions import replay_videos
from robomill.sources.declared import Count, required
from robomill.sources.faults import reading
from robomill.sources.files import children
from robomill.sources.legend import LEGEND, read_legend
from robomill.sources.parts import Parts, first_present, keeping, without
from robomill.sources.rates import round_rate
from robomill.sources.success import outcome_named
from robomill.sources.videos import cut_to_filmed, open_videos
from robomill.sources.zarr.arrays import ZarrRecording

ENDS, _TIMES = "meta/episode_ends", "data/timestamp"
_UMI = [
    [f"data/robot{n}_{p}" for p in ("eef_pos", "eef_rot_axis_angle", "gripper_width")]
    for n in (0, 1)
]
_UMI_ROBOTS = (_UMI[0] + _UMI[1], _UMI[0])
_STATES = (["data/state"], ["data/agent_pos"], ["data/robot_eef_pose"], *_UMI_ROBOTS)
_SPARE_ROWS = 10  # For so many, Diffusion Policy's own converter repeats a video's last frame.
_EPISODES_MEASURED = 20
_MOST_CHUNKS = 1_000_000  # Of one array in one episode. A damaged shape may declare any number.


class ReplayBuffer(ZarrRecording):
    format = "Diffusion Policy Zarr"
    numbers_are_places = True

    def survey(self) -> None:
        self.follow(read_legend(self.store.attributes.get(LEGEND)))
        count = self.store.rows(ENDS)
        ends = self.store.numbers(ENDS, 0, count).tolist()
        self._ends: list[int] = [0, *required(list[Count], ends, ENDS)]
        self.numbers = range(count)
        if self._ends != sorted(self._ends):
            raise Unreadable("unreadable", f"{ENDS} does not ascend.")
        self._keys = [key for key in self.store.described if key.startswith("data/")]
        # A GoPro's rate. UMI's robots write the same keys, at a rate of their own and with times.
        is_hand_held = first_present(_UMI_ROBOTS, self._keys) and _TIMES not in self._keys
        self.usual_fps = 59.94 if is_hand_held else None
        self._videos = replay_videos(self.path) if _TIMES in self._keys else None

    def inspect(self) -> Iterator[Finding]:
        known, folders = set(map(str, self.numbers)), children(self._videos) if self._videos else []
        if others := [folder.name for folder in folders if folder.name not in known]:
            problem = f"Nothing is read of videos/{listed(others)}: the store has no such episode."
            yield Finding("data-unread", problem, "Check whether the recorder was stopped there.")
        for key in self._keys:
            if (rows := self.store.rows(key)) > self._ends[-1]:
                problem = f"{key} has {rows} rows, but the last episode ends at {self._ends[-1]}."
                remedy = "The recording is unfinished or its arrays are out of step. Check it."
                yield Finding("length-mismatch", problem, remedy, feature=key)

    def files_of(self, position: int) -> list[Path]:
        files = children(self._videos / str(position)) if self._videos else []
        if self.path.is_file():
            return [self.path, *files]
        for key in self.store.described:
            start, stop = 0, self.store.rows(key)
            if key == _TIMES:
                files += self._chunks(key, 0, self._ends[: _EPISODES_MEASURED + 1][-1])
            if key in self._keys:
                start, stop = self._ends[position], min(stop, self._ends[position + 1])
            files += self._chunks(key, start, stop) if stop else children(self.path / key)
        return files

    def _chunks(self, key: str, start: int, stop: int) -> Iterator[Path]:
        with contextlib.suppress(Unreadable), reading():  # It is said when the episode is read.
            for name in itertools.islice(self.store.chunks(key, start, stop), _MOST_CHUNKS):
                yield self.path / name

    def read(self, position: int) -> Episode:
        source, start = self.source, self._ends[position]
        parts = Parts(self, self._ends[position + 1] - start)
        state_keys = first_present(_STATES, self._keys) if source.state is None else source.state
        action_keys = source.action or first_present([["data/action"]], self._keys)
        if not action_keys and (action_keys := first_present(_UMI_ROBOTS, self._keys)):
            parts.note(
                "There is no action, so it is the same row's pose and gripper width, as UMI's "
                "trainer takes it before it makes them relative."
            )
        # Before the rows, as it may cut the last ones.
        fps = self._add_videos(parts, self._videos, position) if self._videos else None
        parts.lose_companions(but=[self._videos])
        vectors = [*state_keys, *action_keys]
        for key in self.store.described:
            if key in self._keys:
                self.add_rows(parts, key, start, vectors)
            elif key != ENDS:
                self._add_outsider(parts, key, position, vectors)
        if not self._videos and not self.legend:
            measure_rate(parts, _TIMES)
        for name, value in self.store.attributes.items():
            is_one_each = isinstance(value, list) and len(value) == len(self.numbers)
            is_flags = is_one_each and outcome_named(name) is not None
            parts.add_attribute(name, value[position] if is_flags else value)
        self.add_the_rest_of_the_store(parts)
        return parts.episode(state_keys, action_keys, fps=fps)

    def _add_outsider(self, parts: Parts, key: str, position: int, vectors: list[str]) -> None:
        rows = self.store.rows(key)
        if rows == len(self.numbers):
            self.add_constant(parts, key, position)
        elif rows == self._ends[-1] and self.wants(key):
            self.add_rows(parts, key, self._ends[position], vectors)
        elif rows == self._ends[-1]:
            parts.lose(key, "which lies outside data", keeping(key))
        elif rows <= 1:
            self.add_constant(parts, key)
        else:
            parts.lose(key, "which has neither one value per frame nor one per episode")

    def _times(self, position: int) -> np.ndarray:
        return self.store.numbers(_TIMES, *self._ends[position : position + 2]).astype(np.float64)

    @cached_property
    def _fps(self) -> float | None:
        rates = []
        for times in map(self._times, self.numbers[:_EPISODES_MEASURED]):
            if len(times) and 1e-6 < times[-1] - times[0] < 1e9:
                rates.append((len(times) - 1) / (times[-1] - times[0]))
        return round_rate(float(np.median(rates))) if rates else None

    def _add_videos(self, parts: Parts, folder: Path, position: int) -> float:
        """videos/EPISODE/CAMERA.mp4 and the rows start at the same moment. Return their rate."""
        fps = self._fps or self.source.fps
        if fps is None:
            problem = f"{_TIMES} does not advance, so the rows' rate cannot be told."
            raise Unreadable("setting-needed", problem, asking("State the rate", "fps"))
        ticks = np.arange(parts.count) / fps
        if not self.source.retime:
            _check_times(parts, self._times(position), ticks, fps)
        files = children(folder / str(position))
        if not files and not self.drops("videos"):
            problem = f"The episode has no videos in videos/{position}."
            parts.report("video-missing", problem, "Copy them again.", without("videos"))
        files = files if parts.is_wanted("videos") else []
        videos = open_videos(parts, {path: f"camera_{path.stem}" for path in files})
        picks = {key: video.first_frames_from(ticks) for key, video in videos.items()}
        cut_to_filmed(parts, {videos[key].name: len(picks[key]) for key in videos}, _SPARE_ROWS)
        for key, video in videos.items():
            # Videos go by an episode's place, so one that was removed by hand shifts them all.
            if (end := video.times[-1]) > ticks[-1] + max(1.0, _SPARE_ROWS / fps):
                problem = f"The rows end at {ticks[-1]:.1f} s, the video at {end:.1f} s."
                advice = "Check that it is this episode's video."
                parts.report("video-span", problem, advice, file=video.name, feature=key)
            with parts.attempting(key):
                parts.cameras[key] = video.camera(picks[key][: parts.count])
        parts.note(f"Rows run at {fps:g} fps by {_TIMES}. Each takes the first image of its step.")
        return fps


def _check_times(parts: Parts, times: np.ndarray, ticks: np.ndarray, fps: float) -> None:
    """The recorder keeps the first reading of each step, so a time may lie anywhere in its step."""
    if len(times) != len(ticks):
        return  # Adding the rows reports that.
    if late := np.flatnonzero(~(np.abs(times - times[0] - ticks) <= 1.001 / fps)).tolist():
        at = late[0]
        problem = f"Row {at} was read at {times[at] - times[0]:.3f} s, not near {ticks[at]:.3f} s."
        parts.report("timestamp-gap", problem, STALLED, frames=(at, late[-1] + 1))
