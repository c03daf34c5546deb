"""Tell the kinds of HDF5 recording apart. The plainest is one episode in a file, as ALOHA's."""

import contextlib
import functools
from pathlib import Path

import h5py
import numpy as np

from robomill.core.episode import TIMESTAMP, Episode
from robomill.core.errors import raise_machine_fault
from robomill.core.findings import Unreadable, listed
from robomill.core.fixes import AskOption, fix
from robomill.core.settings import Source
from robomill.sources.arrays import Stored, holds_image_files
from robomill.sources.carried_clock import measure_rate
from robomill.sources.faults import reading
from robomill.sources.folders.clock import is_time_key
from robomill.sources.hdf5 import by_name, droid, maniskill, robomimic, robomind, robotwin
from robomill.sources.hdf5 import datasets as hdf5
from robomill.sources.legend import LEGEND, read_legend
from robomill.sources.parts import Parts
from robomill.sources.stacked import Arrays, Stack, stack_of

_STATE, _ACTIONS, _CAMERAS = "observations/qpos", ("action", "actions"), "observations/images/"


def open_recording(path: Path, source: Source) -> hdf5.Hdf5Recording:
    try:
        file = h5py.File(path, "r", locking=False)
    except OSError as error:
        raise_machine_fault(error)
        code = "file-truncated" if "truncated" in str(error) else "unreadable"
        raise Unreadable(code, f"The HDF5 file cannot be opened: {error}.") from None
    try:
        top = dict(hdf5.members(file, source.follow_links))
        if (source.episode_key or "").endswith("*"):
            return by_name.EpisodesByName(path, source, file)
        if isinstance(top.get("data"), h5py.Group):
            return robomimic.RobomimicRecording(path, source, file)
        if maniskill.is_maniskill(top):
            return maniskill.ManiSkillRecording(path, source, file)
        if droid.is_droid(file):
            return droid.DroidEpisode(path, source, file)
        if robomind.is_robomind(file):
            return robomind.RoboMindEpisode(path, source, file)
        if robotwin.is_robotwin(file):
            return robotwin.RoboTwinEpisode(path, source, file)
        if robomimic.has_demos_at_the_top(top, source):
            return robomimic.RobomimicRecording(path, source, file)
        if top.keys() & {"observations", *_ACTIONS} or source.action:
            return FlatRecording(path, source, file)
        problem = f"The file's keys are those of no known recorder. It has: {listed(top)}."
        naming = fix("If it is one episode, name its keys", *map(AskOption, ("action", "state")))
        code = "unsupported-format" if top else "empty-recording"
        loose = hdf5.datasets_of(top)
        raise Unreadable(code, problem, naming, fixes=by_name.parting_by_name(loose))
    except BaseException:
        file.close()
        raise


class FlatRecording(hdf5.Hdf5Recording):
    """One episode, or several in the same datasets."""

    own_settings = ("last_step", "episode_key")

    def survey(self) -> None:
        super().survey()
        self.follow(read_legend(self.file.attrs.get(LEGEND)))
        self.format = "ALOHA HDF5" if _STATE in self.file else "HDF5"
        self.metadata = {"sim": self._is_marked("sim")} if "sim" in self.file.attrs else {}
        self._action = next((key for key in _ACTIONS if key in self.file), _ACTIONS[0])
        with contextlib.suppress(Unreadable), reading():  # It is said when the episode is read.
            if self._stack:
                self._stack.number(self)

    @functools.cached_property
    def _arrays(self) -> Arrays:
        return {key: Stored.of(own) for key, own in self.datasets.items() if own.shape}

    @functools.cached_property
    def _stack(self) -> Stack | None:
        states, actions = self.source.state or [_STATE], self.source.action or [self._action]
        rows = hdf5.frame_count(self.datasets, actions)
        return None if self.legend else stack_of(self, self._arrays, rows, states, actions)

    def _is_marked(self, name: str) -> bool:
        return bool(np.ravel(self.file.attrs.get(name, False)).tolist() == [1])

    def read(self, position: int) -> Episode:
        action_keys, stack = self.source.action or [self._action], self._stack
        count = stack.count(position) if stack else hdf5.frame_count(self.datasets, action_keys)
        parts = Parts(self, count)
        swapped = self._swapped_cameras(parts)
        datasets = dict(self.datasets)
        if datasets.pop("compress_len", None) is not None:
            parts.leave_out("compress_len", "which only describes the stored JPEGs")
        state_keys = self.source.state or [_STATE]
        essential = [_STATE, self._action]
        if stack:
            for key in stack.add_own_values(parts, self._arrays, position):
                datasets.pop(key, None)
            places = {k: stack.place(own.shape or (), position) for k, own in datasets.items()}
            hdf5.add_datasets(parts, datasets, essential, swapped, places=places)
        else:
            longer = hdf5.with_last_observation(parts, datasets, state_keys, action_keys)
            hdf5.add_datasets(parts, datasets, essential, swapped, longer)
        hdf5.add_attributes(parts, self.file)
        hdf5.add_inner_attributes(parts, self.members)
        parts.lose_companions()
        clocks = [key for key in parts.columns if is_time_key(key) and "/" not in key]
        if clocks and not self.legend and TIMESTAMP not in clocks:  # That one is checked by row.
            measure_rate(parts, clocks[0])
        if "base_action" in parts.columns and not self.source.action:
            parts.note("base_action is a column of its own, unless `action` names it too.")
        return parts.episode([_STATE] * (_STATE in self.datasets), [self._action])

    def _swapped_cameras(self, parts: Parts) -> list[str]:
        """ALOHA's recorder hands RGB to OpenCV, whose encoder takes it for BGR."""
        datasets = self.datasets
        cameras = [key for key in datasets if key.startswith(_CAMERAS) and _STATE in datasets]
        if self._is_marked("compress") or "compress_len" in datasets:
            return cameras
        if not self.source.channel_order and any(holds_image_files(datasets[k]) for k in cameras):
            parts.note(
                "The images are taken as RGB, since the file lacks ALOHA's `compress` marks; "
                "`channel_order` overrides that."
            )
        return []
