"""What each of the page's commands changes in the edits file. The page only names the command."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import BaseModel, NonNegativeInt

from robomill.catalog.segments import segment_id
from robomill.core.findings import counted, listed
from robomill.core.settings.transforms import Transform
from robomill.review.effects import shown_values
from robomill.review.snapshot import Row, Snapshot

Fields = Mapping[str, Any]  # Of one entry of the edits file. None takes a field out.
Edits = Mapping[str, Fields]  # By id.


class Refused(Exception):
    """The command makes no sense for this episode, and so changes none."""


class Action(BaseModel):
    verb: ClassVar[str]

    def fields(self, row: Row, edit: Fields) -> Fields:
        raise NotImplementedError

    def changes(self, row: Row, edits: Edits) -> Edits:
        return {str(row.edit_id): self.fields(row, edits.get(str(row.edit_id), {}))}

    def label(self, whom: str, after: Sequence[Fields]) -> str:
        """`after` are the changed fields of each episode."""
        return f"{self.verb} {whom}"


class Drop(Action):
    name: Literal["drop"]
    verb = "Dropped"

    def fields(self, row: Row, edit: Fields) -> Fields:
        return {"drop": True, "reviewed": True}


class Keep(Action):
    name: Literal["keep"]
    verb = "Reviewed and kept"

    def fields(self, row: Row, edit: Fields) -> Fields:
        # It overrules `curate`, which judges a take by its segments.
        is_explicit = (row.harm and "segments" not in edit) or edit.get("drop") is False
        return {"drop": False if is_explicit else None, "reviewed": True}


class Reset(Action):
    name: Literal["reset"]
    verb = "Reset"

    def changes(self, row: Row, edits: Edits) -> Edits:
        id_ = str(row.edit_id)
        edit = edits.get(id_, {})
        segments = (segment_id(id_, own["frames"]) for own in edit.get("segments", ()))
        gone = {name: emptied(edits[name]) for name in segments if name in edits}
        return gone | {id_: {**emptied(edit), "note": edit.get("note")}}


def emptied(edit: Fields) -> Fields:
    """A step that hides a part of the images stays: only the file itself takes that back."""
    steps = [own for own in edit.get("transforms", ()) if Transform.model_validate(own).image_step]
    return dict.fromkeys(edit) | {"transforms": steps or None}


class Outcome(Action):
    name: Literal["outcome"]
    success: bool | None  # None takes the mark back.

    def fields(self, row: Row, edit: Fields) -> Fields:
        return {"success": self.success}

    def label(self, whom: str, after: Sequence[Fields]) -> str:
        if self.success is None:
            return f"Unmarked {whom}"
        return f"Marked {whom} as {'success' if self.success else 'failure'}"


class Text(Action):
    name: Literal["task", "note"]
    text: str

    def fields(self, row: Row, edit: Fields) -> Fields:
        return {self.name: self.text.strip() or None}

    def label(self, whom: str, after: Sequence[Fields]) -> str:
        return f"{'Set' if self.text.strip() else 'Took back'} the {self.name} of {whom}"


class Tags(Action):
    name: Literal["tags"]
    add: str = ""  # Both with commas between the tags.
    remove: str = ""
    verb = "Changed the tags of"

    def fields(self, row: Row, edit: Fields) -> Fields:
        tags = _items([*edit.get("tags", ()), *self.add.split(",")])
        removed = _items(self.remove.split(","))
        return {"tags": [tag for tag in tags if tag not in removed] or None}


class Paraphrases(Action):
    name: Literal["paraphrases"]
    text: str  # One a line.
    verb = "Changed the paraphrases of"

    def fields(self, row: Row, edit: Fields) -> Fields:
        return {"paraphrases": _items(self.text.splitlines()) or None}


def _items(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(filter(None, map(str.strip, texts))))


class Cut(Action):
    """An end that is not given stays as it is."""

    name: Literal["cut"]
    first: NonNegativeInt | None = None
    stop: NonNegativeInt | None = None
    off_the_start: NonNegativeInt | None = None
    off_the_end: NonNegativeInt | None = None

    def fields(self, row: Row, edit: Fields) -> Fields:
        start, length = row.span
        first, stop = edit.get("frames", row.span)
        first = first if self.first is None else max(self.first, start)
        first = first if self.off_the_start is None else start + self.off_the_start
        stop = stop if self.stop is None else self.stop
        stop = min(stop, length) if self.off_the_end is None else length - self.off_the_end
        if stop - first < min(2, length - start):
            raise Refused(
                f"Nothing was cut: {row.label} would start at frame {first} and end at frame "
                f"{max(stop - 1, 0)}. Move the cut's other end first."
            )
        return {"frames": None if (first, stop) == row.span else [first, stop]}

    def label(self, whom: str, after: Sequence[Fields]) -> str:
        cuts = [fields["frames"] for fields in after]
        if not any(cuts):
            return f"Took back the cut of {whom}"
        return f"Cut {whom}" + ("" if cuts[1:] else f" to frames {cuts[0][0]} to {cuts[0][1] - 1}")


class Correct(Action):
    """A finding's fix. Several findings may offer one step, which must run only once."""

    name: Literal["correct"]
    steps: list[Transform]
    verb = "Corrected"

    def fields(self, row: Row, edit: Fields) -> Fields:
        present = edit.get("transforms", [])
        steps = (own.model_dump(mode="json", exclude_defaults=True) for own in self.steps)
        return {"transforms": [*present, *(own for own in steps if own not in present)]}


class Decision(NamedTuple):
    label: str  # The name of the step to undo.
    remarks: list[str]
    changes: dict[str, Fields]


def decide(action: Action, rows: Sequence[Row], snapshot: Snapshot, edits: Edits) -> Decision:
    known, remarks = {row.key: row for row in rows if row.edit_id}, []
    if lacking := [row for row in rows if not row.edit_id]:
        remarks += [f"Without readable actions, {_named(lacking)} cannot be edited."]
        remarks += ["Use `exclude_episodes`."]
    before = {str(row.edit_id): (row, edits.get(str(row.edit_id), {})) for row in known.values()}
    outcomes = {edit.get("success") for _, edit in before.values()}
    if isinstance(action, Outcome) and outcomes == {action.success}:
        action = Outcome(name="outcome", success=None)
    try:
        each = (action.changes(row, edits) for row, _ in before.values())
        changes = {id_: fields for own in each for id_, fields in own.items()}
    except Refused as refusal:
        return Decision("", [str(refusal)], {})
    if not changes:
        return Decision("", remarks, {})
    label = action.label(_named(list(known.values())), [changes[id_] for id_ in before])
    if isinstance(action, Keep):
        after = (shown_values(snapshot, r, {**e, **changes[i]}) for i, (r, e) in before.items())
        if out := [own["reason"] for own in after if own["status"] not in ("kept", "segmented")]:
            label = f"Reviewed {_named(list(known.values()))}"
            why = listed((reason.rstrip(".") for reason in dict.fromkeys(out)), 2)
            remarks += [f"{counted(len(out), 'episode')} still left out: {why}."]
    if copies := sum(len(snapshot.by_edit_id[id_]) for id_ in before) - len(known):
        remarks += [f"It also applies to {counted(copies, 'episode')} with the same id."]
    return Decision(label, remarks, changes)


def _named(rows: Sequence[Row]) -> str:
    return counted(len(rows), "episode") if rows[1:] else rows[0].label
