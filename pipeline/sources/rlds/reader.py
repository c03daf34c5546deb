"""The RLDS reader. Episodes are numbered split by split, shard by shard, as they are stored."""

import bisect
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pipeline.findings import Finding, Unreadable, listed
from pipeline.settings import Source
from pipeline.sources.episode import TASK, Episode, Recording
from pipeline.sources.files import inside, visible
from pipeline.sources.parts import Parts, first_present, too_deep
from pipeline.sources.rlds.features import Leaf, elements, leaves_of
from pipeline.sources.rlds.records import Shard
from pipeline.sources.rlds.steps import add_leaf, step_count, texts_of

_MAX_EPISODES = 20_000_000
_TEMPLATE = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}"
_STATES = [
    [f"steps/observation/{name}"]
    for name in (
        "state",
        "proprio",
        "robot_state",
        "base_pose_tool_reached",
        "effector_translation",
    )
]
_MOTION = ["steps/action/world_vector", "steps/action/rotation_delta"]
_ACTIONS = (
    ["steps/action"],
    [*_MOTION, "steps/action/gripper_closedness_action"],
    [*_MOTION, "steps/action/open_gripper"],
)
_TASKS = [
    ["steps/language_instruction"],
    ["steps/observation/natural_language_instruction"],
    ["steps/observation/instruction"],
]


def open_recording(path: Path, source: Source) -> Recording:
    return RldsRecording(path, source)


def _read_json(path: Path) -> dict[str, Any]:
    remedy = "Copy the whole dataset folder again."
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError:
        problem = "An RLDS dataset needs features.json, dataset_info.json and its shards."
        raise Unreadable("file-missing", problem, remedy, path.name) from None
    except RecursionError:
        raise too_deep(path.name) from None
    except ValueError as error:
        raise Unreadable("unreadable", f"Not JSON: {error}.", remedy, path.name) from None


class RldsRecording(Recording):
    format = "RLDS"

    def __init__(self, path: Path, source: Source) -> None:
        super().__init__(path, source)
        self._leaves = {leaf.key: leaf for leaf in leaves_of(_read_json(path / "features.json"))}
        info = _read_json(path / "dataset_info.json")
        self.metadata = {
            key: info[key] for key in ("name", "version", "description") if key in info
        }
        self._shards = list(self._listed_shards(info))
        self._starts = np.cumsum([0] + [count for _, _, count in self._shards]).tolist()
        if self._starts[-1] > _MAX_EPISODES:
            problem = f"dataset_info.json lists more than {_MAX_EPISODES:,} episodes."
            raise Unreadable("limit-exceeded", problem, "Read it in parts.")
        splits = dict.fromkeys(split for split, _, _ in self._shards)
        if unknown := set(source.splits or ()) - splits.keys():
            problem = f"`splits` names {listed(sorted(unknown))}; the dataset has {listed(splits)}."
            raise Unreadable("setting-wrong", problem, "Correct `splits`.")
        self._skipped = [split for split in splits if split not in (source.splits or splits)]
        self.numbers = [
            number
            for (split, _, count), start in zip(self._shards, self._starts, strict=False)
            if split not in self._skipped
            for number in range(start, start + count)
        ]
        if not any(leaf.is_per_step for leaf in self._leaves.values()):
            problem = (
                f"This TFDS dataset has no steps, so it is no RLDS. It has {listed(self._leaves)}."
            )
            raise Unreadable("unsupported-format", problem, "Correct the path.")

    def _listed_shards(self, info: Mapping[str, Any]) -> Iterator[tuple[str, Shard, int]]:
        kind = info.get("fileFormat", "tfrecord")
        if kind not in ("tfrecord", "array_record"):
            problem = f"The shards are {kind}; robomill reads tfrecord and array_record."
            raise Unreadable(
                "unsupported-format", problem, "Convert them with `tfds convert_format`."
            )
        for split in info.get("splits", ()):
            counts = [int(count) for count in split.get("shardLengths", ())]
            for number, count in enumerate(counts):
                fields = {"DATASET": info.get("name"), "SPLIT": split["name"], "FILEFORMAT": kind}
                fields |= {"SHARD_INDEX": f"{number:05d}", "NUM_SHARDS": f"{len(counts):05d}"}
                fields["SHARD_X_OF_Y"] = f"{number:05d}-of-{len(counts):05d}"
                name = split.get("filepathTemplate") or _TEMPLATE
                for field, value in fields.items():
                    name = name.replace(f"{{{field}}}", str(value))
                yield split["name"], Shard(inside(self.path, name), kind == "array_record"), count

    def inspect(self) -> Iterator[Finding]:
        known = {shard.path for _, shard, _ in self._shards}
        unlisted = [
            p
            for p in visible(self.path.glob("*"))
            if re.search(r"record-\d", p.name) and p not in known
        ]
        unlisted += [shard.path for _, shard, count in self._shards if shard.holds_more_than(count)]
        for path in unlisted:
            problem = (
                "The shard holds records that dataset_info.json does not list; they are not read."
            )
            remedy = "A recorder that crashed leaves these. List whole episodes in shardLengths."
            yield Finding("metadata-differs", problem, remedy, file=path.name)

    def read(self, position: int) -> Episode:
        at = bisect.bisect_right(self._starts, self.numbers[position]) - 1
        split, shard, _ = self._shards[at]
        features = shard.features(self.numbers[position] - self._starts[at])
        action_keys = self.source.action or first_present(_ACTIONS, self._leaves)
        readable = [
            leaf for leaf in self._leaves.values() if leaf.is_per_step and leaf.kind == "tensor"
        ]
        steps = step_count(min(readable, key=lambda leaf: leaf.key not in action_keys), features)
        drops_last = self._drops_last_step(features, action_keys, steps)
        parts = Parts(self, steps - drops_last)
        if drops_last:
            why = (
                "`last_step` says"
                if self.source.last_step == "drop"
                else "its action is envlogger's all-zero filler"
            )
            parts.notes.append(f"The last step is left out, as {why}; `last_step: keep` keeps it.")
        parts.notes += [f"Left out the split {name}, as `splits` says." for name in self._skipped]
        task_leaf = self._task_leaf()
        for leaf in self._leaves.values():
            if leaf is task_leaf:
                texts = texts_of(leaf, features)
                parts.add_texts(
                    TASK, (texts if leaf.is_per_step else texts[:1] * steps)[: parts.count]
                )
            else:
                add_leaf(parts, leaf, features, steps)
        state_keys = first_present(_STATES, parts.columns)
        if not state_keys and self.source.state is None:
            parts.notes.append("No usual state key was found; name some with `state`.")
        return parts.episode(
            state_keys=state_keys, action_keys=action_keys, splits=[split], file=shard.path.name
        )

    def _task_leaf(self) -> Leaf | None:
        key = self.source.task_key or next(iter(first_present(_TASKS, self._leaves)), None)
        if key is not None and key not in self._leaves:
            texts = listed(leaf.key for leaf in self._leaves.values() if leaf.kind == "text")
            problem = f"`task_key` names {key}, which the dataset lacks. Its texts are {texts}."
            raise Unreadable("setting-wrong", problem, "Correct `task_key`.")
        return self._leaves.get(key or "")

    def _drops_last_step(
        self, features: Mapping[str, Any], action_keys: Sequence[str], steps: int
    ) -> bool:
        if self.source.last_step != "auto" or steps < 2:
            return self.source.last_step == "drop"

        def last(key: str) -> Any:
            return elements(self._leaves[key], features)[-1]

        tensors = {
            key
            for key, leaf in self._leaves.items()
            if leaf.kind == "tensor" and not leaf.is_ragged
        }
        fillers = tensors & {*action_keys, "steps/reward", "steps/discount"}
        is_last = "steps/is_last" not in tensors or bool(last("steps/is_last"))
        return (
            bool(fillers & set(action_keys))
            and is_last
            and not any(np.any(last(key)) for key in fillers)
        )
