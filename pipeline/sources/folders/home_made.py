"""Any recorder that writes one table per episode, and beside it a video or pictures per camera."""

import fnmatch
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from pipeline.findings import Undecided, Unreadable, listed
from pipeline.settings import Source
from pipeline.sources.episode import FRAME_INDEX, TIMESTAMP, Episode, Recording
from pipeline.sources.files import natural_order
from pipeline.sources.folder_marks import is_table, tables_of
from pipeline.sources.folders.binary_tables import read_npz, read_parquet
from pipeline.sources.folders.cameras import add_cameras, short_name
from pipeline.sources.folders.clock import rate_of, take_clock
from pipeline.sources.folders.contents import lose_files, visible_files
from pipeline.sources.folders.table import Table, joined
from pipeline.sources.folders.text_tables import read_csv, read_json_lines
from pipeline.sources.parts import Parts, as_yaml
from pipeline.sources.plain import MAX_EPISODE_CHARACTERS
from pipeline.sources.side_files import read_json

_READERS: dict[str, Callable[[Path], Table]] = {
    ".csv": read_csv,
    ".tsv": read_csv,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": read_parquet,
    ".npz": read_npz,
}
_USUAL = {
    "action": ("action", "actions"),
    "state": ("observation.state", "observation/state", "state", "states", "qpos"),
}
_TASKS = ("task", "instruction", "language_instruction", "prompt")


class HomeMadeEpisode(Recording):
    format = "Table"

    def __init__(self, path: Path, source: Source) -> None:
        super().__init__(path, source)
        self.own_settings = ("table", "time_key")
        self._given = source
        self.number_by_name(path.name if path.is_dir() else path.stem)

    def camera_name(self, key: str) -> str:
        if key.startswith(("obs/", "observation")):
            return super().camera_name(key)
        name = short_name(key)
        return f"observation.images.{'camera_' * name.isdigit()}{name}"

    def read(self, position: int) -> Episode:
        files = visible_files(self.path, self.source)
        names = self._table_names(files)
        table = joined([_READERS[files[name].suffix.lower()](files[name]) for name in names])
        # The rest of robomill sees the columns that the patterns stand for.
        chosen = {key: _expanded(getattr(self._given, key), table) for key in _USUAL}
        self.source = source = self._given.model_copy(update=chosen)
        parts = Parts(self, table.rows)
        seconds = take_clock(table, parts)
        for key in table.columns.keys() & {TIMESTAMP, FRAME_INDEX}:
            if parts.is_wanted(key):
                table.columns[f"source.{key}"] = table.columns[key]
            del table.columns[key]
        state_keys, action_keys = _usual("state", table), _usual("action", table)
        table.add_to(parts, [*(source.state or state_keys), *(source.action or action_keys)])
        others = {name: path for name, path in files.items() if name not in names}
        filmed, video_fps = add_cameras(parts, others, seconds)
        described = [name for name in others if _add_description(parts, name, others[name])]
        lose_files(parts, {n: p for n, p in others.items() if n not in (*filmed, *described)})
        stated = parts.metadata.get("fps")
        fps = float(stated) if isinstance(stated, int | float) and stated > 0 else None
        fps = fps or (video_fps if seconds is None else rate_of(seconds))
        return parts.episode(
            self._task(table, parts),
            fps=None if source.fps else fps,
            state_keys=state_keys,
            action_keys=action_keys,
            names={
                key: [key] for key, own in table.columns.items() if getattr(own, "shape", 0) == ()
            },
            file=table.file,
        )

    def _table_names(self, files: Mapping[str, Path]) -> list[str]:
        tables = [name for name, path in files.items() if is_table(path)]
        if self.source.table is None:
            usual = [path.name for path in tables_of(self.path)]
            if len(usual) != 1:
                problem = f"The folder holds several tables: {listed(usual)}."
                remedy = f"Name one with `table`, or join them with {as_yaml('table', *usual)}."
                raise Undecided("table", usual[:1] or None, problem, remedy)
            return usual
        names = []
        for pattern in self.source.table:
            found = [pattern] if pattern in tables else fnmatch.filter(tables, pattern)
            if not found:
                problem = (
                    f"`table` needs {pattern}, which the episode lacks. It has {listed(tables)}."
                )
                raise Unreadable("key-missing", problem, "Correct `table`, or exclude the episode.")
            names += found
        return list(dict.fromkeys(names))

    def _task(self, table: Table, parts: Parts) -> str | None:
        if self.source.task_key or "task" in parts.columns:
            return None
        for key in _TASKS:
            if key in parts.columns and isinstance(texts := table.columns[key], list):
                parts.tasks = texts
                return None
        return next((t for key in _TASKS if isinstance(t := parts.metadata.get(key), str)), None)


def _expanded(patterns: Sequence[str] | None, table: Table) -> tuple[str, ...] | None:
    """Matches keep the table's order, unless only their numbers tell them apart."""
    if patterns is None:
        return None
    keys, known = [], [*table.columns, *table.constants]
    for pattern in patterns:
        found = [key for key in known if fnmatch.fnmatchcase(key, pattern)]
        found = found or [key for key in known if fnmatch.fnmatchcase(key.lower(), pattern.lower())]
        if len({re.sub(r"\d+", "", key) for key in found}) == 1:
            found.sort(key=natural_order)
        keys += [pattern] if pattern in known or not found else found
    return tuple(dict.fromkeys(keys))


def _usual(setting: str, table: Table) -> Sequence[str]:
    for name in _USUAL[setting]:
        pattern = rf"{re.escape(name)}([_.]?\d+)?"
        if found := [key for key in table.columns if re.fullmatch(pattern, key)]:
            return sorted(found, key=natural_order)
    return []


def _add_description(parts: Parts, name: str, path: Path) -> bool:
    """Take a small JSON object as the episode's values, and a file like task.txt as one."""
    is_text = path.suffix == ".txt" and path.stem in _TASKS
    if "/" in name or not (is_text or path.suffix == ".json"):
        return False
    if path.stat().st_size > MAX_EPISODE_CHARACTERS or not parts.is_wanted(name):
        return False
    if is_text:
        parts.add_attribute(name, path.read_text("utf-8-sig").strip(), path.stem)
    elif isinstance(values := read_json(path), dict):
        for key, value in values.items():
            parts.add_attribute(f"{name}/{key}", value, key)
    else:
        return False
    return True
