"""The RLDS reader. Episodes are numbered split by split, shard by shard, as they are stored."""

import bisect
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, Field

from robomill.core.episode import Episode
from robomill.core.findings import Finding, Unreadable, listed
from robomill.core.fixes import asking, dropping
from robomill.sources.declared import Count, declared, read_json
from robomill.sources.files import children, inside
from robomill.sources.legend import LEGEND_FILE, read_legend
from robomill.sources.parts import Parts, first_present
from robomill.sources.recording import Recording
from robomill.sources.rlds.features import elements, leaves_of
from robomill.sources.rlds.published import apply_what_is_known
from robomill.sources.rlds.records import Shard
from robomill.sources.rlds.steps import add_leaf, step_count, texts_of
from robomill.sources.success import flagged_success, is_success_flag, stated_success

_INFO = "dataset_info.json"
_DESCRIPTIONS = ("name", "version", "description")
_MAX_EPISODES = 20_000_000
_MOST_MISSING = 5_000  # So many absent episodes are still named one by one.
_OTHER_TASK = asking("Name another text", "task_key")
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_STATES = [
    [f"steps/observation/{name}" for name in names]
    for names in (
        ["state"],
        ["proprio"],
        ["robot_state"],
        ["base_pose_tool_reached", "gripper_closed"],
        ["base_pose_tool_reached"],
        ["effector_translation"],
    )
]
_MOTION = ["steps/action/world_vector", "steps/action/rotation_delta"]
_ACTIONS = (
    ["steps/action"],
    [*_MOTION, "steps/action/gripper_closedness_action"],
    [*_MOTION, "steps/action/open_gripper"],
)
_TASKS = (
    "steps/language_instruction",
    "steps/observation/natural_language_instruction",
    "steps/observation/instruction",
)


class _Split(BaseModel, defer_build=True):
    name: str
    counts: list[Count] = Field([], alias="shardLengths")
    template: str = Field("", alias="filepathTemplate")


def _read_json(path: Path) -> Any:
    if not path.is_file():
        problem = "An RLDS dataset needs features.json, dataset_info.json and its shards."
        raise Unreadable("file-missing", problem, "Copy the whole dataset folder again.", path.name)
    return read_json(path)


class RldsRecording(Recording):
    format = "RLDS"
    numbers_are_places = True
    own_settings = ("splits", "last_step")

    def survey(self) -> None:
        path = self.path
        self._leaves = {leaf.key: leaf for leaf in leaves_of(_read_json(path / "features.json"))}
        per_step = [leaf for leaf in self._leaves.values() if leaf.is_per_step]
        self._tensors = {leaf.key: leaf for leaf in per_step if leaf.kind == "tensor"}
        self._even = {key for key, leaf in self._tensors.items() if not leaf.is_ragged}
        info = _read_json(path / _INFO)
        if (path / LEGEND_FILE).is_file():
            self.follow(read_legend((path / LEGEND_FILE).read_bytes()))
        splits = declared(list[_Split], info, _INFO, "splits", default=[])
        self._has_envlogger_shards = any(s.template.endswith("-{SHARD_INDEX}") for s in splits)
        self.metadata = {key: info[key] for key in _DESCRIPTIONS if key in info}
        self._shards = list(self._listed_shards(info, splits))
        count = sum(len(shard.numbers) for shard in self._shards)
        if count > _MAX_EPISODES:
            problem = f"{_INFO} lists more than {_MAX_EPISODES:,} episodes."
            raise Unreadable("limit-exceeded", problem, "Read it in parts.")
        size = sum(shard.path.stat().st_size for shard in self._shards if shard.path.is_file())
        if count > max(size, _MOST_MISSING):
            problem = f"The shards cannot hold the {count:,} episodes that are listed."
            raise Unreadable("file-missing", problem, file=_INFO)
        names = dict.fromkeys(shard.split for shard in self._shards)
        self._skipped = [name for name in names if name not in self.chosen_splits(names)]
        self.numbers = [n for s in self._shards if s.split not in self._skipped for n in s.numbers]
        if not self._tensors:
            problem = f"This is not RLDS: the dataset has no steps, only {listed(self._leaves)}."
            raise Unreadable("unsupported-format", problem, "Correct the path.")

    def _listed_shards(self, info: Mapping[str, Any], splits: list[_Split]) -> Iterator[Shard]:
        kind = info.get("fileFormat", "tfrecord")
        if kind not in ("tfrecord", "array_record"):
            problem = f"The shards are {kind}; robomill reads tfrecord and array_record."
            raise Unreadable("unsupported-format", problem, "Run `tfds convert_format`.")
        numbers = range(0)
        for split in splits:
            for at, count in enumerate(split.counts):
                fields = {"DATASET": info.get("name"), "SPLIT": split.name, "FILEFORMAT": kind}
                fields |= {"SHARD_INDEX": f"{at:05d}", "NUM_SHARDS": f"{len(split.counts):05d}"}
                fields["SHARD_X_OF_Y"] = f"{at:05d}-of-{len(split.counts):05d}"
                name = split.template or _TEMPLATE
                for field, value in fields.items():
                    name = name.replace(f"{{{field}}}", str(value))
                numbers = range(numbers.stop, numbers.stop + count)
                yield Shard(inside(self.path, name), kind == "array_record", split.name, numbers)

    def inspect(self) -> Iterator[Finding]:
        known = {shard.path for shard in self._shards}
        files = [path for path in children(self.path) if re.search(r"record-\d", path.name)]
        unlisted = [path for path in files if path not in known]
        unlisted += [shard.path for shard in self._shards if shard.has_unlisted_records()]
        for path in unlisted:
            problem = f"The shard holds records that {_INFO} does not list; they are not read."
            remedy = "A recorder that crashed leaves these. List whole episodes in shardLengths."
            yield Finding("metadata-differs", problem, remedy, file=path.name)

    def _shard_of(self, position: int) -> Shard:
        number = self.numbers[position]
        return self._shards[bisect.bisect(self._shards, number, key=lambda s: s.numbers.stop)]

    def files_of(self, position: int) -> list[Path]:
        return [self._shard_of(position).path]

    def stored(self, position: int) -> dict[str, Any]:
        """Return an episode's values as they are stored, images as their files."""
        return self._shard_of(position).features(self.numbers[position])

    def read(self, position: int) -> Episode:
        shard, features = self._shard_of(position), self.stored(position)
        action_keys = self.source.action or first_present(_ACTIONS, self._leaves)
        counted = min(self._tensors, key=lambda key: key not in action_keys)
        steps = step_count(self._tensors[counted], features)
        drops_last, notes = self._last_step(features, action_keys, steps)
        notes += [f"Left out the split {name}, as `splits` says." for name in self._skipped]
        parts = Parts(self, steps - drops_last, notes=notes)
        task_key = self._add_tasks(parts, features, steps)
        for key, leaf in self._leaves.items():
            if key != task_key or not leaf.is_per_step or self.keeps(key):
                with parts.attempting(key):
                    add_leaf(parts, leaf, features, steps)
        if not self.legend:
            apply_what_is_known(parts, str(self.metadata.get("name")))
        if (self.path / "metadata.json").is_file():
            parts.leave_out("metadata.json", "which describes the whole dataset")
        if parts.metadata.get("invalid") in (True, [True]):
            problem = "The episode is marked `invalid`, which RLDS uses for one that was cut off."
            flags = [key for key in ("episode_metadata/invalid", "invalid") if key in self._leaves]
            anyway = dropping("To use it anyway, drop the flag", *flags)
            parts.report("file-truncated", problem, anyway)
        state_keys = first_present(_STATES, [*parts.columns, *parts.failures])
        if not state_keys and self.source.state is None and not self.legend:
            parts.notes.append("No usual state key was found; name some with `state`.")
        in_action = [key for key in parts.columns if key.startswith("steps/action/")]
        others = [key for key in in_action if key not in action_keys]
        if others and action_keys and not self.source.action:
            parts.notes.append(f"{listed(others)} stay outside action unless `action` names them.")
        success = self._success(parts, features, drops_last)
        return parts.episode(
            state_keys, action_keys, splits=[shard.split], file=shard.path.name, success=success
        )

    def _success(self, parts: Parts, features: Mapping[str, Any], drops_last: bool) -> bool | None:
        values = parts.metadata
        if values.get("aspects/has_aspects") is False:
            return None  # RT-1's data leaves the flags of an unrated episode false.
        if "recording_folderpath" in values:  # DROID sorts its takes into two folders.
            folders = {*str(values.get("file_path")).split("/")} & {"success", "failure"}
            if len(folders) == 1:
                return "success" in folders
        if drops_last:  # A flag may rise only in the step that is left out.
            flags = [self._leaves[k] for k in self._even if is_success_flag(self.column_name(k))]
            last = [flagged_success(np.asarray(elements(leaf, features))) for leaf in flags]
            if any(last) and stated_success(values) is None:
                return True
        return parts.stated_success()

    def _add_tasks(self, parts: Parts, features: Mapping[str, Any], steps: int) -> str | None:
        """Return the key that they are taken from."""
        keys = [
            leaf.key
            for leaf in self._leaves.values()
            if leaf.kind == "text" or (leaf.kind == "tensor" and "int" in leaf.dtype and leaf.shape)
        ]
        key = self.source.task_key or next((key for key in _TASKS if key in keys), None)
        if key is None:
            return None
        if key not in keys:
            problem = f"`task_key` names {key}, which is not a text. The texts: {listed(keys)}."
            raise Unreadable("setting-wrong", problem, _OTHER_TASK)
        if (texts := texts_of(self._leaves[key], features)) is None:
            problem = f"The numbers of {key} are not the bytes of a text"
            if self.source.task_key:
                raise Unreadable("key-missing", f"{problem}.", _OTHER_TASK)
            parts.notes.append(f"{problem}, so they are a column and not the task.")
            return None
        texts = texts if self._leaves[key].is_per_step else texts[:1] * steps
        if len(texts) != steps:
            problem = f"{key} does not have one text for each of the {steps} steps."
            raise Unreadable("length-mismatch", problem, _OTHER_TASK)
        parts.tasks = texts[: parts.count]
        return key

    def _last_step(
        self, features: Mapping[str, Any], action_keys: Sequence[str], steps: int
    ) -> tuple[bool, list[str]]:
        """Return whether the last step is left out, and the notes that say why."""

        def is_set(key: str, start: int = -1) -> bool:
            return key in self._even and bool(np.any(elements(self._leaves[key], features)[start:]))

        if self.source.last_step == "drop":
            return True, ["The last step is left out, as `last_step` says."]
        if self.source.last_step == "keep" or steps < 2 or self.legend:
            return False, []
        zeroed = (*action_keys, "steps/reward", "steps/discount")
        if self._even.isdisjoint(action_keys) or any(map(is_set, zeroed)):
            return False, []
        # A copy has lost envlogger's shard names, but has its keys and a discount that falls to 0.
        has_keys = "steps/reward" in self._even and is_set("steps/is_last")
        if self._has_envlogger_shards or (has_keys and is_set("steps/discount", start=0)):
            why = "as its action is envlogger's all-zero filler"
            return True, [f"The last step is left out, {why}; `last_step` can keep it."]
        why = "as nothing shows that envlogger wrote it"
        return False, [f"An all-zero last action is kept, {why}; `last_step` can leave it out."]


open_recording = RldsRecording
