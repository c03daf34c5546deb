"""The numbers in one message. Its clocks, counters and uncertainties are never among them."""

import dataclasses
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from robomill.core.columns import MAX_VALUES_PER_FRAME
from robomill.core.findings import Unreadable
from robomill.sources.limits import MAX_NESTING, too_deep

Label = str | int

_BOOKKEEPING = re.compile(
    r"(.*_)?(header|layout|(time)?stamps?|times?|timeout|duration|period|dt|covariance|variance"
    r"|seq|sequence|counter|count|index|idx|ids?|secs?|seconds|nanosec|nsecs?|nanos|[nmut]s)"
    r"|(time|timestamp|stamp|duration|seq|sequence|covariance)_.*|.*_covariance_type"
    r"|(control_)?mode|status|valid|error_code|frame(_number)?"
)
_FINGERS = "(thumb|middle|ring|pinky|pinkie|little)"
_NUMBER = int | float | np.number | np.bool_
_CLOCK_TYPES = ("Time", "Duration", "Timestamp", "Header")
_CLOCK_FIELDS = (("sec", "nanosec"), ("seconds", "nanos"), ("sec", "nsec"), ("secs", "nsecs"))
_NAME_LISTS = ("name", "names", "joint_names", "dof_names")
# Where a message keeps its value, beside other quantities of the same joints.
_VALUE_FIELDS = ("position", "positions", "data", "values", "feedback", "actual")
_SAME_JOINTS = re.compile(
    r"velocit(y|ies)|accelerations?|(max_)?effort|values_dot|reference|desired|error|output"
    r"|multi_dof_.*|speed_scaling_factor"
)
_FAR_POINT = 2 * 10**8
_LATEST_START = 60 * 10**9  # A later stamp is by another clock.


class NoNumbers(Exception):
    """A message lacks a field that is asked for, or holds something else than numbers there."""


@dataclass
class Reading:
    """What was taken from the messages of one topic, and what was not."""

    names: Sequence[str] = ()
    misfit: tuple[str, ...] = ()  # The last message's names, if they are not one for each value.
    taken: dict[str, None] = field(default_factory=dict)
    passed_over: dict[str, bool] = field(default_factory=dict)  # True if the field may matter.

    def give_up_names(self, width: int) -> None:
        self.misfit, self.names = tuple(self.names) if width > 1 else (), ()


def fields_of(message: Any) -> list[str]:
    descriptor = getattr(message, "DESCRIPTOR", None)
    if descriptor:
        return [f.name for f in descriptor.fields]
    if dataclasses.is_dataclass(message):  # rosbags gives constants as fields with a default.
        return [f.name for f in dataclasses.fields(message) if f.default is dataclasses.MISSING]
    if type(message) is SimpleNamespace:  # A JSON object.
        return list(vars(message))
    return list(getattr(message, "__slots__", ()))


def nanoseconds(clock: Any) -> int | None:
    for whole, part in _CLOCK_FIELDS:
        if hasattr(clock, whole) and hasattr(clock, part):
            seconds, nanos = _number(getattr(clock, whole)), _number(getattr(clock, part))
            total = seconds * 10**9 + nanos
            return int(total) if abs(total) < 2**62 else None
    return None


def _number(value: Any) -> float:
    """Protobuf's JSON writes 64-bit integers as text."""
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,19}", value):
        return int(value)
    if isinstance(value, int | np.integer) and abs(int(value)) < 2**63:
        return int(value)
    return value if isinstance(value, float) else math.nan


def _field(message: Any, name: str, is_list: bool = False) -> Any:
    value = getattr(message, name, None)
    if value is None or (is_list and not _is_list(value)):
        raise NoNumbers
    return value


def _floats(numbers: Any) -> list[float]:
    items = list(numbers) if _is_list(numbers) else [numbers]
    try:
        return list(map(float, items))
    except (TypeError, ValueError, OverflowError):
        raise NoNumbers from None


def stamp_of(message: Any) -> int | None:
    header = getattr(message, "header", message)
    return nanoseconds(getattr(header, "stamp", None) or getattr(message, "timestamp", None))


def samples(
    message: Any, path: Sequence[str], sent: int, reading: Reading
) -> list[tuple[int, dict[Label, float]]]:
    """Return each set of values, with the nanoseconds after the message at which it holds."""
    reading.names = reading.misfit = ()
    while True:
        reading.names = _names_in(message) or reading.names
        listing = _joint_listing(message)
        if listing and not path:
            _pass_over(message, listing, reading)
        elif listing and path[0] != listing and path[0] in fields_of(message):
            listing = None  # A field beside the joints, such as a gripper's width.
        if listing == "points":
            return _points(message, [step for step in path if step != "points"], sent, reading)
        if listing == "interface_values":
            return [(0, _interfaces(message, path[-1] if path else "position", reading))]
        if listing:
            return [(0, _joints(message, path[-1] if path else "joints", reading))]
        if not path:
            return [(0, _values(message, reading))]
        message, path = _field(message, path[0]), path[1:]


def _joint_listing(message: Any) -> str | None:
    """The field whose items hold the joints' values."""
    if hasattr(message, "joint_names") and hasattr(message, "points"):
        return "points"
    if hasattr(message, "interface_values"):
        return "interface_values"
    joints = getattr(message, "joints", "")
    return "joints" if _is_list(joints) and all(hasattr(own, "name") for own in joints) else None


def _is_list(value: Any) -> bool:
    return hasattr(type(value), "__len__") and not isinstance(value, str | Mapping)


def _names_in(message: Any) -> Sequence[str]:
    lists = (getattr(message, name, ()) for name in _NAME_LISTS)
    return next((list(map(str, names)) for names in lists if _is_list(names) and len(names)), ())


def _labelled(numbers: Any, reading: Reading) -> dict[Label, float]:
    values = _floats(numbers)
    if not len(set(reading.names)) == len(reading.names) == len(values):
        reading.give_up_names(len(values))
    return dict(zip(reading.names or range(len(values)), values, strict=True))


def _points(
    message: Any, path: Sequence[str], sent: int, reading: Reading
) -> list[tuple[int, dict[Label, float]]]:
    """Points that lie close together sample the motion, and count from their own times.

    The first and any far one are goals, which ros2_control heads for once the one before is due.
    """
    start = (stamp_of(message) or sent) - sent
    start = start if 0 < start <= _LATEST_START else 0
    found, due = [], 0
    for number, point in enumerate(_field(message, "points", is_list=True)):
        after = _field(point, "time_from_start") if number else getattr(point, "time_from_start", 0)
        before, due = due, start + (nanoseconds(after) or 0)
        holds = 0 if not number else before if due - before > _FAR_POINT else due
        reading.names = _names_in(message)
        for step in path:
            point = _field(point, step)
        found.append((holds, _values(point, reading)))
    return found


def _interfaces(message: Any, interface: str, reading: Reading) -> dict[Label, float]:
    reading.taken[interface] = None
    joints = _field(message, "joint_names", is_list=True)
    held = [
        dict(_paired(_field(own, "interface_names", is_list=True), _floats(_field(own, "values"))))
        for own in _field(message, "interface_values", is_list=True)
    ]
    return {joint: own[interface] for joint, own in _paired(joints, held) if interface in own}


def _paired(names: Any, values: Sequence[Any]) -> Iterator[tuple[str, Any]]:
    if len(names) != len(values):
        raise NoNumbers
    return zip(map(str, names), values, strict=True)


def _joints(message: Any, quantity: str, reading: Reading) -> dict[Label, float]:
    if quantity == "joints":
        quantity = "position"
        others = {name for joint in message.joints[:1] for name in fields_of(joint)}
        reading.passed_over |= dict.fromkeys(sorted(others - {"name", quantity}), False)
    reading.taken[quantity] = None
    joints = [joint for joint in message.joints if _is_set(joint, quantity)]
    reading.names = [str(joint.name) for joint in joints]
    return _labelled([_field(joint, quantity) for joint in joints], reading)


def _is_set(message: Any, name: str) -> bool:
    """Protobuf reads an optional number that was never set as zero."""
    declared = getattr(getattr(message, "DESCRIPTOR", None), "fields_by_name", {}).get(name)
    return declared is None or not declared.has_presence or bool(message.HasField(name))


def _value_field(message: Any, fields: Sequence[str]) -> str | None:
    if "displacements" in fields and "velocities" in fields:  # A JointJog fills one of the two.
        return "displacements" if len(_field(message, "displacements", True)) else "velocities"
    if "orientation" in fields:
        return None  # A pose is more than its position.
    return next((name for name in _VALUE_FIELDS if name in fields), None)


def _values(message: Any, reading: Reading) -> dict[Label, float]:
    first = next(iter(message), 0) if _is_list(message) else message
    if isinstance(first, _NUMBER):
        return _labelled(message, reading)
    fields = fields_of(message)
    chosen = _value_field(message, fields)
    if chosen is None:
        leaves = dict(_leaves(message, "", reading))
        # One number for each name is the joints' value, whatever its field is called.
        if len(leaves) == len(reading.names):
            return _labelled(list(leaves.values()), reading)
        reading.give_up_names(len(leaves))
        if type(message) is SimpleNamespace:  # JSON keys come in any order, so they serve as names.
            leaves = {str(label).lstrip("."): value for label, value in leaves.items()}
            reading.names = list(map(str, leaves))
        return leaves
    _pass_over(message, chosen, reading)
    values = _values(getattr(message, chosen), reading)
    if values:
        reading.taken[chosen] = None
    return values


def _pass_over(message: Any, chosen: str, reading: Reading) -> None:
    for name in (fields := fields_of(message)):
        if name == chosen or name in reading.passed_over or name in _NAME_LISTS:
            continue
        if _is_bookkeeping(name, value := getattr(message, name), fields):
            reading.passed_over[name] = False
        elif any(_leaves(value, name, Reading())):
            reading.passed_over[name] = not _SAME_JOINTS.fullmatch(name)


def _is_finger(name: str, fields: Sequence[str]) -> bool:
    """As `index` beside `thumb_tip`, or `left_index` beside `left_ring`. Not so `frame_index`."""
    before, is_index, _ = name.lower().partition("index")
    return bool(is_index) and any(re.match(re.escape(before) + _FINGERS, f.lower()) for f in fields)


def _is_bookkeeping(name: str, value: Any, fields: Sequence[str]) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    is_clock = type(value).__name__ in _CLOCK_TYPES or nanoseconds(value) is not None
    return is_clock or bool(_BOOKKEEPING.fullmatch(words) and not _is_finger(name, fields))


def _leaves(value: Any, label: str, reading: Reading) -> Iterator[tuple[Label, float]]:
    """Protobuf fills in the fields that are not set, so a short message can be endless."""
    visited = itertools.count()

    def walk(value: Any, label: str, depth: int) -> Iterator[tuple[Label, float]]:
        if depth > MAX_NESTING:
            raise too_deep(f"The field {label}")
        if next(visited) > 2 * MAX_VALUES_PER_FRAME:
            problem = f"A message has more than {MAX_VALUES_PER_FRAME:,} values."
            raise Unreadable("limit-exceeded", problem, "Choose another topic or field.")
        if isinstance(value, _NUMBER):
            yield label, _floats(value)[0]
        elif isinstance(value, Mapping):
            for key in sorted(value):
                yield from walk(value[key], f"{label}[{key}]", depth + 1)
        elif _is_list(value):
            for number, item in enumerate(value):
                own = getattr(item, "child_frame_id", None) or getattr(item, "name", None) or number
                yield from walk(item, f"{label}[{own}]", depth + 1)
        else:
            for name in (fields := fields_of(value)):
                inner = getattr(value, name, "")
                if isinstance(inner, str) or _is_bookkeeping(name, inner, fields):
                    reading.passed_over.setdefault(name, False)
                else:
                    if not label:
                        reading.taken[name] = None
                    yield from walk(inner, f"{label}.{name}", depth + 1)

    return walk(value, label, 0)
