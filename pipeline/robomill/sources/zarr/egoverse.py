"""EgoVerse: one episode per store."""

from collections.abc import Sequence
from dataclasses import dataclass

from robomill.core.episode import Episode
from robomill.core.findings import Unreadable, listed
from robomill.sources.arrays import in_slices
from robomill.sources.declared import Count, Object, declared, declared_rate, parse_json, required
from robomill.sources.parts import Parts, keeping
from robomill.sources.zarr.arrays import ZarrRecording

_ANNOTATIONS = "annotations"
_ABOUT = "zarr.json"
_ARMS = ("left", "right")
_HUMANS = ("aria", "mecka", "scale", "human")  # How the names of their embodiments start.


@dataclass(order=True)
class _Span:
    start_idx: int
    end_idx: int
    text: str


class EgoVerseEpisode(ZarrRecording):
    format = "EgoVerse Zarr"
    numbered = False

    def survey(self) -> None:
        self.numbers = [0]
        about = self.store.attributes
        self.robot_type = declared(str, about, _ABOUT, "embodiment")
        self._description = str(about.get("task_description") or about.get("task_name") or "")
        self.metadata = {key: about.get(key) for key in ("embodiment", "task_name")}
        self._features = declared(dict[str, Object], about, _ABOUT, "features", default={})
        self.jpegs = [key for key, own in self._features.items() if own.get("dtype") == "jpeg"]

    def read(self, position: int) -> Episode:
        source, attributes = self.source, self.store.attributes
        # The arrays are padded beyond this.
        parts = Parts(self, required(Count, attributes["total_frames"], _ABOUT, "total_frames"))
        for key in sorted(self._features.keys() - self.store.described.keys()):
            if key == _ANNOTATIONS:
                if any(declared(list, self._features[key], _ABOUT, "shape", default=())):
                    parts.lose(key, "which the store declares but lacks", "Copy the store again.")
            elif parts.is_wanted(key, key in self.jpegs):
                with parts.attempting(key):
                    problem = f"The store declares {key}, but lacks that array."
                    raise Unreadable("key-missing", problem, "Copy the store again.")
        state_keys = self._arm_keys("obs") if source.state is None else source.state
        action_keys = source.action or self._arm_keys("cmd")
        if not action_keys and str(self.robot_type).lower().startswith(_HUMANS):
            action_keys = self._arm_keys("obs")
            parts.note(
                "A person gives no commands, so the action is the same row's hand poses, as "
                "EgoVerse's trainer takes them before it moves them into the head's frame."
            )
        for key in self.store.described:
            if key == _ANNOTATIONS or self._features.get(key, {}).get("dtype") == "json":
                with parts.attempting(key):
                    self._add_annotations(parts, key)
            else:
                self.add_rows(parts, key, 0, [*state_keys, *action_keys])
        for name, value in attributes.items():
            if name == "features":
                parts.leave_out(name, "which only describes the arrays")
            else:
                parts.add_attribute(name, value)
        self.add_the_rest_of_the_store(parts)
        parts.lose_companions()
        # Early stores have one array for a gripper, which may be its state or its command.
        grippers = [f"{arm}.gripper" for arm in _ARMS if f"{arm}.gripper" in parts.columns]
        if grippers and action_keys and not source.action:
            parts.note(f"{listed(grippers)}: extra columns, unless `state` or `action` names them.")
        fps = declared_rate(attributes, _ABOUT, "fps")
        return parts.episode(state_keys, action_keys, self._description, fps=fps)

    def _arm_keys(self, kind: str) -> list[str]:
        """In the order of EgoVerse's trainer: each arm's pose, then its gripper."""
        keys = []
        for arm in _ARMS:
            pose, gripper = f"{arm}.{kind}_ee_pose", f"{arm}.{kind}_gripper"
            if pose in self.store.described:
                has_gripper = gripper in self.store.described and not self.drops(gripper)
                keys += [pose, gripper] if has_gripper else [pose]
        return keys

    def _add_annotations(self, parts: Parts, key: str) -> None:
        if not parts.is_wanted(key):
            return
        is_task = key == (self.source.task_key or _ANNOTATIONS) and "task" not in parts.columns
        if self.keeps(key):
            parts.add_texts(key, self._texts(parts, key, ""))
        if is_task:
            parts.tasks = self._texts(parts, key, self._description)
            parts.note("Annotations are the tasks; `task_key` can name task_description.")
        elif not self.keeps(key):
            if key == _ANNOTATIONS:
                parts.leave_out(key, "as `task_key` names another text; `keep` carries them")
            else:
                parts.lose(key, "further annotations", keeping(key))

    def _texts(self, parts: Parts, key: str, default: str) -> list[str]:
        """The first annotation that covers a frame wins."""
        array, rows = self.store.array(key), self.store.rows(key)
        self.require_chunks(parts, key, range(rows), is_essential=True)
        texts = required(list[str], list(in_slices(array, 0, rows)) if rows else [], key)
        spans = required(list[_Span], [parse_json(text, key) for text in texts if text], key)
        includes_end = self._includes_ends(spans, parts.count)
        if includes_end:
            parts.note(f"end_idx is taken as included: otherwise the {key} would leave gaps.")
        texts = [default] * parts.count
        for span in reversed(spans):
            stop = min(parts.count, span.end_idx + includes_end)
            for frame in range(max(0, span.start_idx), stop):
                texts[frame] = span.text
        if hidden := {span.text for span in spans} - set(texts):
            parts.note(f"Dropped {len(hidden)} {key} that cover no frame of their own.")
        return texts

    def _includes_ends(self, spans: Sequence[_Span], count: int) -> bool:
        """EgoVerse included the end before it had separate arrays for a gripper's command."""
        if not spans or any(key.endswith(".cmd_gripper") for key in self.store.described):
            return False
        starts = [span.start_idx for span in sorted(spans)]
        return [0, *(span.end_idx + 1 for span in sorted(spans))] == [*starts, count]
