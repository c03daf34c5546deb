"""What items say of their episode besides its task: subtasks, paraphrases, tags and labels."""

import bisect
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from robomill.core.annotations import PARAPHRASE, SUBTASK, Annotations
from robomill.core.layout import Layout
from robomill.ingest.labels import TAGS, tags_in

# Every row of LeRobot's column repeats all messages, which makes that slow to read.
TOLD_FILE = "meta/told.json"
_WORDING = "paraphrase"


@dataclass(frozen=True)
class Told:
    """Of one episode."""

    starts: list[int]  # Of the subtasks.
    subtasks: list[str]
    paraphrases: list[str]
    tags: list[str]

    @classmethod
    def of(cls, annotations: Annotations, metadata: dict[str, Any]) -> Self:
        lasting = sorted(annotations.lasting, key=lambda message: message.frame)
        subtasks = [message for message in lasting if message.style == SUBTASK]
        return cls(
            [message.first_frame for message in subtasks],
            [message.content or "" for message in subtasks],
            [m.content for m in lasting if m.style == PARAPHRASE and m.content],
            tags_in(metadata),
        )

    def text(self, key: str, frame: int, task: str) -> str:
        """Always one text, since a DataLoader cannot stack lists of unlike lengths."""
        if key == SUBTASK:
            return self.subtasks[at - 1] if (at := bisect.bisect(self.starts, frame)) else ""
        if key == _WORDING:
            return self.paraphrases[frame % len(self.paraphrases)] if self.paraphrases else task
        return "\n".join(self.tags)


UNTOLD = Told([], [], [], [])


@dataclass(frozen=True)
class Telling:
    """Of a dataset: the further keys that all its items have."""

    texts: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)  # Columns.
    episodes: list[Told] = field(default_factory=list)

    @classmethod
    def of(cls, layout: Layout, episodes: Iterable[tuple[Annotations, str]] = ()) -> Self:
        """Each episode comes with its metadata, as JSON."""
        annotated, columns = layout.annotated, layout.columns
        texts = [SUBTASK, _WORDING] * annotated.has_lasting + [TAGS] * (TAGS in annotated.values)
        flags = (key for key, own in columns.items() if (own.dtype, own.shape) == ("bool", ()))
        return cls(
            [key for key in texts if key not in columns],
            [key for key in flags if columns[key].meaning.kind == "label"],
            [Told.of(own, json.loads(metadata)) for own, metadata in (episodes if texts else ())],
        )

    def joined(self, other: "Telling") -> "Telling":
        """The keys that either has."""
        texts, labels = [*self.texts, *other.texts], [*self.labels, *other.labels]
        return Telling(list(dict.fromkeys(texts)), list(dict.fromkeys(labels)))

    def batch(
        self, episodes: Sequence[Told], frames: Sequence[int], tasks: Sequence[str]
    ) -> dict[str, list[str]]:
        items = list(zip(episodes, frames, tasks, strict=True))
        return {key: [own.text(key, n, task) for own, n, task in items] for key in self.texts}
