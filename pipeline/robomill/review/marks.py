"""The commands that mark stretches on the timeline: segments, subtasks and labels."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal

from robomill.catalog.segments import segment_id
from robomill.core.findings import counted
from robomill.core.settings.edits import Stretch
from robomill.review.actions import Action, Edits, Fields, Refused, emptied
from robomill.review.importing import flagged, label_fault
from robomill.review.snapshot import Row

_TEXT_KEYS = {"segments": "task", "subtasks": "text"}
_Marked = dict[str, Any]  # A segment or subtask, as the edits file has it.


class Mark(Action):
    """A new stretch, or one in place of `old`. Without `frames`, that one is removed."""

    name: Literal["mark"]
    lane: Literal["segments", "subtasks", "labels"]
    frames: Stretch | None = None
    text: str = ""
    old: Stretch | None = None
    old_text: str = ""

    def changes(self, row: Row, edits: Edits) -> Edits:
        id_, edit = _take(row, edits)
        if self.frames and self.frames[1] > row.record.recorded_length:
            raise Refused(f"{row.label} ends at frame {row.record.recorded_length - 1}.")
        if self.frames and self.lane != "segments" and not self.text.strip():
            raise Refused("Nothing was marked, as the text is blank.")
        if self.lane == "labels":
            if self.frames and (fault := label_fault(self.text.strip(), row.layout)):
                raise Refused(f"{fault}.")
            return {id_: {"labels": self._labels(edit.get("labels", {})) or None}}
        pairs = list(self._rearranged(edit.get(self.lane, ())))
        marked = sorted((new for _, new in pairs if new), key=lambda own: own["frames"])
        followed = _following(id_, pairs, edits) if self.lane == "segments" else {}
        return {**followed, id_: {self.lane: marked or None}}

    def _labels(self, present: Mapping[str, list[list[int]]]) -> dict[str, list[list[int]]]:
        labels = dict(present)
        for name, frames, flag in (
            (self.old_text, self.old, False),
            (self.text.strip(), self.frames, True),
        ):
            if frames:
                labels[name] = flagged(labels.get(name, ()), frames, flag)
        return {name: own for name, own in labels.items() if own}

    def _rearranged(self, present: Sequence[_Marked]) -> Iterator[tuple[_Marked, _Marked]]:
        """Pairs of before and after, either of which may be empty. Neighbours give way."""
        old = next((own for own in present if tuple(own["frames"]) == self.old), {})
        new = old | {"frames": list(self.frames or ()), _TEXT_KEYS[self.lane]: self.text.strip()}
        yield old, {key: own for key, own in new.items() if own != ""} if self.frames else {}
        for own in (own for own in present if own is not old):
            first, stop = own["frames"]
            start, end = self.frames if self.frames and self.frames != self.old else (stop, stop)
            rests = [[first, min(stop, start)], [max(first, end), stop]]
            left = [own | {"frames": rest} for rest in rests if rest[0] < rest[1]]
            yield from ((own, rest) for rest in left or [{}])

    def label(self, whom: str, after: Sequence[Fields]) -> str:
        noun = self.lane.removesuffix("s")
        if not self.frames:
            return f"Removed a {noun} of {whom}"
        return f"Marked frames {self.frames[0]} to {self.frames[1] - 1} of {whom} as a {noun}"


class Accept(Action):
    """Stretches between proposed boundaries, wherever nothing is marked yet."""

    name: Literal["accept"]
    lane: Literal["segments", "subtasks"]
    boundaries: list[int]

    def changes(self, row: Row, edits: Edits) -> Edits:
        id_, edit = _take(row, edits)
        first, stop = edit.get("frames", (0, row.record.recorded_length))
        inner = sorted({frame for frame in self.boundaries if first < frame < stop})
        present = edit.get(self.lane, [])
        stretches = list(itertools.pairwise([first, *inner, stop]))
        new = [
            {"frames": [start, end]} | ({"text": f"step {at}"} if self.lane == "subtasks" else {})
            for at, (start, end) in enumerate(stretches, 1)
            if not any(start < own["frames"][1] and own["frames"][0] < end for own in present)
        ]
        if not (inner and new):
            raise Refused("No boundary is proposed where nothing is marked yet.")
        return {id_: {self.lane: sorted([*present, *new], key=lambda own: own["frames"])}}

    def label(self, whom: str, after: Sequence[Fields]) -> str:
        marked = counted(len(after[0][self.lane]), self.lane.removesuffix("s"))
        return f"Divided {whom} into {marked}"


def _take(row: Row, edits: Edits) -> tuple[str, Fields]:
    if row.record.take:
        raise Refused("This is a segment. Open its take to mark stretches.")
    return str(row.edit_id), edits.get(str(row.edit_id), {})


def _following(take: str, pairs: Sequence[tuple[_Marked, _Marked]], edits: Edits) -> Edits:
    """A segment's id follows from its frames, so its own edits move with them."""
    gone: dict[str, Fields] = {}
    moved: dict[str, Fields] = {}
    for before, after in pairs:
        if before and (edit := edits.get(id_ := segment_id(take, before["frames"]))):
            gone[id_] = dict.fromkeys(edit) if after else emptied(edit)
            moved |= {segment_id(take, after["frames"]): edit} if after else {}
    return gone | moved
