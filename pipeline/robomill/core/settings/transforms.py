"""The settings of a source's `transforms`. docs/settings.md explains them."""

import json
import operator
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, field_serializer, model_validator

from robomill.core.meaning import width_of
from robomill.core.settings.places import Reference
from robomill.core.settings.section import ImageSize, Section, Several
from robomill.core.user_code import label_of

_FORMS = ("quat_xyzw", "quat_wxyz", "axis_angle", "rot6d", "rot6d_rows")
_OTHER_NAMES = {"rotvec": "axis_angle", "euler": "euler_xyz"}
_BOX = "write [top, left, bottom, right] in pixels, counted from the top left corner"
_EULER = re.compile(r"euler_(?!.?(.)\1)([xyz]{3}|[XYZ]{3})")


def _check_form(form: str) -> str:
    form = _OTHER_NAMES.get(form, form)
    if form not in _FORMS and not _EULER.fullmatch(form):
        raise ValueError(
            f"'{form}' is no form of rotation; write {', '.join(_FORMS)}, or euler_ and three "
            "axes, such as euler_xyz (fixed axes) or euler_ZYX (moving axes)"
        )
    return form


def _number_or_name(value: Any) -> int | str:
    text = str(value).strip()
    if isinstance(value, bool) or not isinstance(value, int | str) or not text:
        raise ValueError(f"'{value}' is no number or name of a dimension")
    if re.fullmatch(r"-?\d+([, ]+-?\d+|:-?\d*|-\d+)+", text):
        raise ValueError(f"list each of '{text}' by itself, in brackets, as in [0, 1, 2]")
    return int(text) if re.fullmatch(r"[-+]?\d{1,9}", text) else text


def _not_empty(values: tuple[Any, ...]) -> tuple[Any, ...]:
    if not values:
        raise ValueError("list at least one")
    return values


def _four_edges(value: Any) -> Any:
    if not isinstance(value, list | tuple) or len(value) != 4 or bool in map(type, value):
        raise ValueError(_BOX)
    return value


def _with_an_area(box: tuple[int, int, int, int]) -> tuple[int, int, int, int]:
    if min(box) < 0:
        raise ValueError(f"{list(box)} starts outside the image; {_BOX}")
    if box[0] >= box[2] or box[1] >= box[3]:
        raise ValueError(f"{list(box)} holds no pixel; {_BOX}")
    return box


Box = Annotated[
    tuple[int, int, int, int], BeforeValidator(_four_edges), AfterValidator(_with_an_area)
]
Form = Annotated[str, AfterValidator(_check_form)]
_Dimension = Annotated[int | str, BeforeValidator(_number_or_name)]
Dimensions = Annotated[Several[_Dimension], AfterValidator(_not_empty)]
Numbers = Annotated[Several[float], AfterValidator(_not_empty)]


class Select(Section):
    feature: str
    dimensions: Dimensions


class Swap(Section):
    feature: str
    dimensions: Dimensions

    @model_validator(mode="after")
    def _two(self) -> Self:
        if len(self.dimensions) != 2:
            raise ValueError("give two 'dimensions', or two groups, whose values change places")
        return self


class Scale(Section):
    feature: str
    dimensions: Dimensions | None = None
    factor: Numbers = (1.0,)
    offset: Numbers = (0.0,)

    @field_serializer("factor", "offset")
    def _plainly(self, numbers: tuple[float, ...]) -> float | tuple[float, ...]:
        return numbers if len(numbers) > 1 else numbers[0]

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if not self.model_fields_set & {"factor", "offset"}:
            raise ValueError("give 'factor', 'offset' or both")
        return self


class Binarize(Section):
    feature: str
    dimensions: Dimensions | None = None
    threshold: float
    low: float = 0
    high: float = 1


class Clip(Section):
    feature: str
    dimensions: Dimensions | None = None
    low: Numbers
    high: Numbers

    @model_validator(mode="after")
    def _in_order(self) -> Self:
        if len(self.low) != len(self.high) or any(map(operator.gt, self.low, self.high)):
            raise ValueError("give a 'high' for each 'low', and none below it")
        return self


class Rotation(Section):
    feature: str
    dimensions: Dimensions | None = None
    from_: Form = Field(alias="from")
    to: Form

    @model_validator(mode="after")
    def _as_wide_as_its_form(self) -> Self:
        if self.dimensions and len(self.dimensions) != width_of(self.from_):
            raise ValueError(
                f"{self.from_} has {width_of(self.from_)} values, but 'dimensions' lists "
                f"{len(self.dimensions)}"
            )
        return self


class Shift(Section):
    feature: str
    dimensions: Dimensions | None = None
    frames: int = Field(gt=-(2**31), lt=2**31)


class Delta(Section):
    feature: Literal["action"] = Field("action", exclude=True)
    dimensions: Dimensions | None = None


class Crop(Section):
    feature: str
    box: Box


class Mask(Section):
    feature: str
    box: Box
    blur: bool = False


class Resize(Section):
    feature: str
    size: ImageSize
    pad: bool = False


class Images(Section):
    feature: str
    python: Reference


ImageStep = Crop | Mask | Resize | Images


class Transform(Section):
    """One step. Exactly one of its fields is set."""

    select: Select | None = None
    swap: Swap | None = None
    scale: Scale | None = None
    binarize: Binarize | None = None
    clip: Clip | None = None
    rotation: Rotation | None = None
    shift: Shift | None = None
    delta: Delta | None = None
    crop: Crop | None = None
    mask: Mask | None = None
    resize: Resize | None = None
    images: Images | None = None
    python: Reference | None = None

    @model_validator(mode="before")
    @classmethod
    def _has_a_kind(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("write the kind of step and its settings, as in `python: lab.py:fix`")
        return given

    @model_validator(mode="after")
    def _one_step(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError(
                f"give exactly one of {', '.join(type(self).model_fields)}, and start each step "
                "with a dash of its own"
            )
        return self

    @property
    def kind(self) -> str:
        return next(iter(self.model_fields_set))

    @property
    def image_step(self) -> ImageStep | None:
        return self.crop or self.mask or self.resize or self.images

    @property
    def reference(self) -> str | None:
        """The user's function that it runs."""
        return self.images.python if self.images else self.python

    def as_written(self) -> dict[str, Any]:
        """For keys and outputs, and so without the folder of the user's code."""
        if self.python:
            return {"python": label_of(self.python)}
        if own := self.images:
            return {"images": {"feature": own.feature, "python": label_of(own.python)}}
        return self.model_dump(mode="json", exclude_none=True)

    def __str__(self) -> str:
        return json.dumps(self.as_written(), ensure_ascii=False)[1:-1].replace('"', "")


Transforms = Annotated[
    tuple[Transform, ...], BeforeValidator(lambda v: [v] if isinstance(v, dict | str) else v)
]
