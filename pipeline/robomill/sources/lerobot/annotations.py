"""Gather the annotations of a LeRobot dataset's episodes, as `drop` and `rename` say."""

import contextlib
import json
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import Any

from robomill.core.annotations import EVENTS, LASTING, SCORES, TOOLS, Annotated, Annotations
from robomill.core.episode import TIMESTAMP
from robomill.core.findings import Unreadable
from robomill.core.settings import Source
from robomill.sources.declared import Object, read_json
from robomill.sources.faults import as_findings
from robomill.sources.lerobot.columns import Draft
from robomill.sources.lerobot.language import events_in, lasting_in
from robomill.sources.lerobot.metadata import Metadata
from robomill.sources.lerobot.scores import Extents, ScoreFiles, score_names
from robomill.sources.recording import is_dropped

# SARM's sets of stages, and the file with the share of time that each stage takes.
STAGE_FILES = {name: f"temporal_proportions_{name}.json" for name in ("sparse", "dense")}


def open_scores(metadata: Metadata, names: list[str]) -> ScoreFiles:
    def extents() -> Extents:
        return {
            e.number: (e.row_range[0] if e.row_range else None, e.length) for e in metadata.entries
        }

    return ScoreFiles(metadata.root, names, metadata.info, extents)


class AnnotationReader(contextlib.ExitStack):
    def __init__(self, metadata: Metadata, source: Source) -> None:
        super().__init__()
        self._metadata, self._source = metadata, source
        scores = [SCORES + name for name in score_names(metadata.root)]
        self.keys = scores + [TOOLS] * bool(metadata.info.tools)  # `drop` may name these too.
        self._dropped = [key for key in self.keys if is_dropped(source, key)]
        stored = (key for key in scores if key not in self._dropped)
        new_names = {key: source.rename.get(key, key).removeprefix(SCORES) for key in stored}
        self._names = {key.removeprefix(SCORES): name for key, name in new_names.items()}
        self._plain: dict[tuple[str, ...], Annotations] = {}  # By the columns of language.
        _refuse_renames(source, list(new_names.values()))

    @cached_property
    def scores(self) -> ScoreFiles:
        return self.enter_context(open_scores(self._metadata, list(self._names)))

    @cached_property
    def notes(self) -> list[str]:
        notes = [f"Dropped {key}, as `drop` says." for key in self._dropped]
        if self.scores.scores:
            notes.append(
                "LeRobot loads a score only under the repo_id that it names. In the output, that "
                "is the one of the first recording with that score."
            )
        return notes

    def read(self, draft: Draft, episode: int) -> Annotations:
        language = draft.language
        if (keys := tuple(language)) not in self._plain:
            self._plain[keys] = Annotations(declared=self._declared(keys))
        found = self._plain[keys]
        if not (language or self._names):
            return found
        with as_findings(draft.findings):
            if LASTING in language:
                times, fps = draft.columns.get(TIMESTAMP), self._metadata.info.fps
                found = replace(found, lasting=lasting_in(language[LASTING], times, fps))
            if EVENTS in language:
                found = replace(found, events=events_in(language[EVENTS]))
            scores = {self._names[name]: own for name, own in self.scores.of(episode).items()}
            return replace(found, scores=scores)
        return found

    def _declared(self, language: Collection[str]) -> Annotated:
        metadata, stages = self._metadata, {}
        for name, file in STAGE_FILES.items():
            if (path := metadata.root / "meta" / file).is_file():
                with contextlib.suppress(Unreadable):  # It only gives their order.
                    stages[name] = tuple(read_json(path, Object, file))
        tools = [] if TOOLS in self._dropped else metadata.info.tools or []
        return Annotated(
            LASTING in language,
            EVENTS in language,
            {_name_of(tool): json.dumps(tool) for tool in tools},
            {self._names[name]: score for name, score in self.scores.scores.items()},
            metadata.value_types,
            stages,
        )


def _name_of(tool: dict[str, Any]) -> str:
    function = tool.get("function")
    return str((function if isinstance(function, dict) else tool).get("name") or json.dumps(tool))


def _refuse_renames(source: Source, scores: list[str]) -> None:
    for key in source.rename.keys() & {LASTING, EVENTS, TOOLS}:
        problem = f"`rename` names {key}, which LeRobot finds by that name alone."
        raise Unreadable("setting-wrong", problem, "Remove it from `rename`.")
    for name in scores:
        if scores.count(name) > 1 or name[:1] in "." or {"/", "\\", "\0"} & set(name):
            problem = f"A score cannot be called {name!r}: it needs a file name of its own."
            raise Unreadable("setting-wrong", problem, "Correct `rename`.")
