"""Numbers out of messages. Joints are matched by name, whatever order they come in."""

from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pipeline.findings import Unreadable, listed

VALUE_TYPES = (
    "JointState",
    "JointStates",
    "Float64MultiArray",
    "Float32MultiArray",
    "Float64",
    "Float32",
)


@dataclass
class Series:
    times: "array[int]" = field(default_factory=lambda: array("q"))
    values: "array[float]" = field(default_factory=lambda: array("d"))


@dataclass
class Signal:
    """The key is `topic` or `topic:field.path`. Each joint has its own series, since several
    publishers may share a topic."""

    key: str
    series: dict[str | int, Series] = field(default_factory=dict)

    @property
    def topic(self) -> str:
        return self.key.partition(":")[0]

    def add(self, time: int, content: Any) -> None:
        try:
            names, values = _read(content, self.key.partition(":")[2])
        except (AttributeError, TypeError, ValueError):
            problem = (
                f"`{self.key}` holds no numbers there. Its fields: {listed(_fields(content))}."
            )
            raise Unreadable(
                "key-missing", problem, f"Name a field, as in {self.topic}:field."
            ) from None
        labels: Sequence[str | int] = names if len(names) == len(values) else range(len(values))
        for name, value in zip(labels, values, strict=True):
            series = self.series.get(name) or self.series.setdefault(name, Series())
            series.times.append(time)
            series.values.append(value)


def _read(content: Any, path: str) -> tuple[list[str], list[float]]:
    if hasattr(content, "joints"):
        joints = content.joints
        return [j.name for j in joints], [
            float(getattr(j, path.rpartition(".")[2] or "position")) for j in joints
        ]
    if not path:
        path = next((name for name in ("position", "data") if hasattr(content, name)), "")
    target = content
    for step in filter(None, path.split(".")):
        target = getattr(target, step)
    names = getattr(content, "name", ())
    return [] if isinstance(names, str) else list(names), list(_numbers(target))


def _fields(content: Any) -> list[str]:
    descriptor = getattr(content, "DESCRIPTOR", None)
    return (
        [f.name for f in descriptor.fields]
        if descriptor
        else list(getattr(content, "__slots__", ()))
    )


def _numbers(value: Any) -> Iterator[float]:
    if isinstance(value, int | float):
        yield float(value)
    elif isinstance(value, str):
        raise TypeError(value)
    elif names := _fields(value):
        for name in names:
            if name not in ("header", "timestamp", "layout", "frame_id"):
                yield from _numbers(getattr(value, name))
    else:
        for item in value:
            yield from _numbers(item)
