"""robomimic's layout, as written by robomimic, LIBERO, robosuite and Isaac Lab."""

import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import h5py

from pipeline.findings import Finding, Unreadable, listed
from pipeline.settings.schema import Orientation, Source
from pipeline.sources.episode import Episode, Recording
from pipeline.sources.hdf5.datasets import (
    add_datasets,
    datasets_under,
    frame_count,
    members,
    text_of,
)
from pipeline.sources.parts import Parts, first_present

_ARMS = [
    [f"obs/robot{n}_{part}" for part in ("eef_pos", "eef_quat", "gripper_qpos")] for n in (0, 1)
]
_STATES = (
    ["obs/ee_states", "obs/gripper_states"],
    _ARMS[0] + _ARMS[1],
    _ARMS[0],
    ["obs/eef_pos", "obs/eef_quat", "obs/gripper_pos"],
    ["obs/state"],
    ["obs/joint_pos"],
    ["states/articulation/robot/joint_position"],
)
_ACTIONS = (["actions"], ["action"], ["joint_velocities", "gripper_actuations"])
_NOT_BY_DEFAULT = {
    "next_obs": "which repeats obs one frame later",
    "states": "the simulator's own state; `keep` carries it",
    "initial_state": "the simulator's own state",
}


class RobomimicRecording(Recording):
    def __init__(self, path: Path, source: Source, file: h5py.File) -> None:
        super().__init__(path, source)
        self.file = file
        data = file["data"]
        groups = [
            name
            for name, member in members(data, source.follow_links)
            if isinstance(member, h5py.Group)
        ]
        numbered = [
            (int(m[1]), name) for name in groups if (m := re.fullmatch(r"\D*(\d{1,9})", name))
        ]
        self.demos = [name for _, name in sorted(numbered)]
        self.numbers = sorted(number for number, _ in numbered)
        if len(set(self.numbers)) < len(groups):  # Named freely: number them in order.
            self.demos, self.numbers = groups, range(len(groups))
        self.metadata = self._json_attribute("env_args") or self._json_attribute("env_info")
        problem_info = self._json_attribute("problem_info")
        self.instruction = "".join(problem_info.get("language_instruction", "")).strip('"') or None
        self._is_libero = bool(problem_info) or any(
            "obs/agentview_rgb" in data[d] for d in self.demos[:1]
        )
        self.format = "LIBERO HDF5" if self._is_libero else "robomimic HDF5"
        masks = dict(members(file, source.follow_links)).get("mask")
        stored = members(masks, source.follow_links) if isinstance(masks, h5py.Group) else ()
        self.masks = {name: [text_of(demo) for demo in mask[()]] for name, mask in stored}

    def close(self) -> None:
        self.file.close()

    def _json_attribute(self, name: str) -> dict[str, Any]:
        try:
            value = json.loads(text_of(self.file["data"].attrs.get(name, "{}")))
        except ValueError as error:
            problem = f"The attribute {name} is not JSON: {error}."
            raise Unreadable("unreadable", problem, "Correct or remove it.") from None
        return value if isinstance(value, dict) else {}

    def inspect(self) -> Iterator[Finding]:
        for name, demos in self.masks.items():
            if absent := sorted(set(demos) - set(self.demos)):
                problem = f"The mask {name} lists {listed(absent)}, which the file lacks."
                yield Finding(
                    "metadata-differs", problem, "None needed if they were removed on purpose."
                )

    def read(self, position: int) -> Episode:
        name = self.demos[position]
        demo = self.file["data"][name]
        datasets = datasets_under(demo, self.source.follow_links)
        action_keys = self.source.action or first_present(_ACTIONS, datasets) or _ACTIONS[0]
        parts = Parts(self, frame_count(datasets, action_keys))
        state_keys = self._state_keys(datasets, parts)
        essential = [*action_keys, *state_keys, *self.source.named_keys]
        for key in list(datasets):
            top = key.split("/")[0]
            if top in _NOT_BY_DEFAULT and key not in essential:
                del datasets[key]
                parts.leave_out(top, _NOT_BY_DEFAULT[top])
                parts.unread.append(key)
        essential += [key for key in datasets if key.startswith("obs/")]
        add_datasets(parts, datasets, essential, self._orientation(parts))
        if int(demo.attrs.get("num_samples", parts.count)) != parts.count:
            problem = (
                f"num_samples is {demo.attrs['num_samples']}, but there are {parts.count} actions."
            )
            parts.findings.append(Finding("length-mismatch", problem, "Exclude this episode."))
        rate = (self.metadata.get("env_kwargs") or self.metadata).get("control_freq")
        return parts.episode(
            self._task(demo, parts),
            fps=float(rate) if rate and rate > 0 else None,
            state_keys=state_keys,
            action_keys=action_keys,
            splits=[mask for mask, demos in self.masks.items() if name in demos],
        )

    def _state_keys(self, datasets: dict[str, h5py.Dataset], parts: Parts) -> Sequence[str]:
        if self.source.state is not None:
            return self.source.state
        if keys := first_present(_STATES, datasets):
            return keys
        if "states" in datasets and not any(key.startswith("obs/") for key in datasets):
            parts.notes.append(
                "There is no obs, so the simulator's state stands in for the robot's."
            )
            return ["states"]
        parts.notes.append("No usual state keys were found; name some with `state`.")
        return []

    def _orientation(self, parts: Parts) -> Orientation:
        convention = self.file["data"].attrs.get("macros_image_convention")
        if convention is None and self._is_libero and self.source.orientation is None:
            parts.notes.append(
                "The file does not say how its pictures lie; LIBERO's way is assumed."
            )
            return "flip_vertical"
        return (
            "flip_vertical" if self._is_libero and text_of(convention) == "opengl" else "as_stored"
        )

    def _task(self, demo: h5py.Group, parts: Parts) -> str | None:
        if self.source.task is not None or self.source.task_key or self.instruction:
            return self.instruction
        if "ep_meta" in demo.attrs and (
            text := json.loads(text_of(demo.attrs["ep_meta"])).get("lang")
        ):
            return str(text)
        if self._is_libero:
            parts.notes.append("The file stores no task, so its name is taken as the task.")
            return re.sub(r"^[A-Z_]+SCENE\d+_|_demo$", "", self.path.stem).replace("_", " ")
        name = self.metadata.get("env_name") or self.file["data"].attrs.get("env")
        if name:
            parts.notes.append(
                "The file stores no task, so the environment's name is taken as the task."
            )
        return text_of(name) if name else None
