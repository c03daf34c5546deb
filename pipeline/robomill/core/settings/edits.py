"""The edits file: by an episode's id, what is to be changed in it."""

import itertools
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, NonNegativeInt, TypeAdapter, ValidationError

from robomill.core.errors import SettingsError
from robomill.core.settings.load import explain, naming_no_break_spaces, read_yaml
from robomill.core.settings.section import Section, Several
from robomill.core.settings.transforms import Transform, Transforms

MAX_EDITS_MB = 10
_STRETCH = "write [first, stop]: the first frame to keep, and the one after the last"


def _two_numbers(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 2 or bool in map(type, value):
        raise ValueError(_STRETCH)
    return value


def _in_order(frames: tuple[int, int]) -> tuple[int, int]:
    if frames[0] >= frames[1]:
        raise ValueError(f"{list(frames)} keeps no frame; {_STRETCH}")
    return frames


def _not_blank(task: str) -> str:
    if not task.strip():
        raise ValueError("the text is blank")
    return task.strip()


def _column_name(name: str) -> str:
    if not re.fullmatch(r"[^\s/]([^/]*[^\s/])?", name) or not name.isprintable():
        raise ValueError(
            f"'{name}' cannot name a column: it is blank, or has a slash or a line end"
        )
    return name


def _listed(value: Any) -> Any:
    """One stretch needs no second pair of brackets."""
    is_one = isinstance(value, list) and value and not isinstance(value[0], list | tuple)
    return [value] if is_one else value


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _without_code(steps: tuple[Transform, ...]) -> tuple[Transform, ...]:
    if any(step.reference for step in steps):
        raise ValueError("the edits file runs no code; put a step with `python` under the source")
    return steps


Stretch = Annotated[
    tuple[NonNegativeInt, NonNegativeInt], BeforeValidator(_two_numbers), AfterValidator(_in_order)
]


Text = Annotated[str, BeforeValidator(_as_text), AfterValidator(_not_blank)]
_Label = Annotated[str, AfterValidator(_column_name)]


class Segment(Section):
    frames: Stretch
    task: Text | None = None
    success: bool | None = None
    paraphrases: Several[Text] | None = None


class Subtask(Section):
    frames: Stretch
    text: Text


def _distinct(segments: tuple[Segment, ...]) -> tuple[Segment, ...]:
    for one, other in itertools.pairwise(sorted(own.frames for own in segments)):
        if one == other:
            raise ValueError(f"{list(one)} appears twice")
    return segments


def _apart(subtasks: tuple[Subtask, ...]) -> tuple[Subtask, ...]:
    for one, other in itertools.pairwise(sorted(own.frames for own in subtasks)):
        if one[1] > other[0]:
            raise ValueError(f"{list(one)} and {list(other)} overlap, and a frame has one subtask")
    return subtasks


class Edit(Section):
    """All frames count as they were recorded, also under the id of a segment."""

    drop: bool | None = None  # False keeps it against `curate`, and a drop under another name.
    task: Annotated[str, AfterValidator(_not_blank)] | None = None
    frames: Stretch | None = None
    success: bool | None = None
    transforms: Annotated[Transforms, AfterValidator(_without_code)] | None = None
    segments: Annotated[tuple[Segment, ...], AfterValidator(_distinct)] | None = None
    subtasks: Annotated[tuple[Subtask, ...], AfterValidator(_apart)] | None = None
    labels: dict[_Label, Annotated[tuple[Stretch, ...], BeforeValidator(_listed)]] | None = None
    paraphrases: Several[Text] | None = None
    tags: Several[Text] | None = None
    reviewed: bool | None = None
    note: Annotated[str, BeforeValidator(_as_text)] | None = None

    @property
    def effect(self) -> dict[str, Any]:
        """What it changes. A note changes nothing."""
        return self.model_dump(mode="json", exclude={"note"}, exclude_none=True)

    @property
    def changes_images(self) -> bool:
        return any(step.image_step for step in self.transforms or ())

    @property
    def stretches(self) -> list[Stretch]:
        """Those of its segments, subtasks and labels."""
        told: tuple[Segment | Subtask, ...] = (*(self.segments or ()), *(self.subtasks or ()))
        return [*(own.frames for own in told), *itertools.chain(*(self.labels or {}).values())]


class EarlierSegment(Edit):
    """The edit of a segment that ends before another of its take, which gets the take's outcome."""

    is_earlier: bool = True


def load_edits(path: Path) -> dict[str, Edit]:
    """A file that is missing or empty holds no edits. Ids are returned in lower case."""
    if not path.exists():
        if path.is_symlink():
            raise SettingsError(f"{path} is a link to {path.readlink()}, which does not exist.")
        return {}
    with naming_no_break_spaces(path):
        return parse_edits(read_yaml(path, MAX_EDITS_MB), str(path))


def parse_edits(given: object, label: str) -> dict[str, Edit]:
    if not isinstance(given, dict | None):
        raise SettingsError(f"{label} must hold lines such as `0123456789abcdef: {{drop: true}}`.")
    entries: dict[str, object] = {}
    for key, entry in (given or {}).items():
        id_ = str(key).strip().lower()
        if id_ in entries:
            raise SettingsError(f"{label}: the id {id_} appears twice.")
        if id_ in Edit.model_fields:
            raise SettingsError(f"{label}: `{id_}` must be indented under an episode's id.")
        if not isinstance(entry, dict | None):
            raise SettingsError(f"{label}: {id_} needs keys, as in `{id_}: {{drop: true}}`.")
        if entry and entry.get("drop", False) is None:  # As in {drop}, which would drop nothing.
            raise SettingsError(f"{label}: {id_}: write `drop: true` or `drop: false`.")
        entries[id_] = entry or {}
    try:
        return TypeAdapter(dict[str, Edit]).validate_python(entries)
    except ValidationError as error:
        raise SettingsError(explain(error, label)) from None
