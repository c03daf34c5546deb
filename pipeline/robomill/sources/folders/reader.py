"""Any recorder that writes one table per episode, and beside it a video or images per camera."""

import contextlib
import fnmatch
import functools
import itertools
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from robomill.core.episode import FRAME_INDEX, TIMESTAMP, Episode
from robomill.core.findings import Finding, Undecided, Unreadable, listed
from robomill.core.fixes import AskOption, ExtendOption, SetOption, asking, fix
from robomill.core.settings import Source
from robomill.sources.arrays import Stored
from robomill.sources.declared import read_json, read_text
from robomill.sources.faults import concerning, reading
from robomill.sources.files import is_utf8, natural_order
from robomill.sources.folders.clock import is_time_key, rate_of, take_clock
from robomill.sources.folders.contents import Cameras, lose_files, visible_files
from robomill.sources.folders.csv_table import read_csv
from robomill.sources.folders.extent import (
    arrays_of,
    end_at_last_action,
    episode_of,
    refuse_unread_numbers,
)
from robomill.sources.folders.file_runs import Run, runs_in
from robomill.sources.folders.named_images import take_named_images
from robomill.sources.folders.numpy_table import holds_an_image, read_npy, read_npz, take_arrays
from robomill.sources.folders.other_clocks import Clock, find_clocks, rate_by
from robomill.sources.folders.parquet_table import read_parquet
from robomill.sources.folders.table import (
    NUMBER,
    Fault,
    Table,
    head,
    is_flat,
    joined,
    read_json_lines,
)
from robomill.sources.folders.unitree import UnitreeEpisode
from robomill.sources.formats import (
    IMAGE_ENDINGS,
    VIDEO_ENDINGS,
    is_action_table,
    is_clock_table,
    is_table,
    is_unitree,
    tables_of,
)
from robomill.sources.parts import Parts, lacking
from robomill.sources.plain import MAX_EPISODE_CHARACTERS
from robomill.sources.recording import Recording
from robomill.sources.stacked import Arrays, Stack, as_one, may_part_episodes, stack_of, unsure
from robomill.sources.success import is_success_flag, truth_of

_READERS: dict[str, Callable[[Path], Table]] = {
    ".csv": read_csv,
    ".tsv": read_csv,
    ".jsonl": read_json_lines,
    ".ndjson": read_json_lines,
    ".parquet": read_parquet,
    ".npz": read_npz,
    ".npy": read_npy,
}
_USUAL = {
    "action": ("action", "actions"),
    "state": ("observation.state", "observation/state", "state", "states", "qpos"),
}
_TASKS = ("task", "instruction", "language_instruction", "prompt")
_FILLER = re.compile(r"videos?|images?|imgs?|frames?|cameras")


class _Contents(NamedTuple):
    table: Table
    arrays: Arrays
    stack: Stack | None
    files: dict[str, Path]  # Besides those of the table.
    images: list[str]
    usual_keys: tuple[Sequence[str], Sequence[str]]  # Of the state and of the action.
    has_last: bool


def open_recording(path: Path, source: Source) -> Recording:
    return UnitreeEpisode(path, source) if is_unitree(path) else HomeMadeEpisode(path, source)


class HomeMadeEpisode(Recording):
    format = "Table"
    own_settings = ("table", "time_key", "episode_key", "last_step")

    def survey(self) -> None:
        self.number_by_name(self.path.name if self.path.is_dir() else self.path.stem)
        # Whatever is wrong with it is said when it is read.
        with contextlib.suppress(Unreadable), reading():
            if self._may_be_stacked() and (stack := self._contents.stack):
                stack.number(self)

    def _may_be_stacked(self) -> bool:
        """A table of text is slow to parse, so its first lines must give a reason."""
        if self.source.episode_key or self.source.table:
            return True
        return any(map(_may_name_episodes, tables_of(self.path)))

    def camera_name(self, key: str) -> str:
        if key.startswith(("obs/", "observation")):
            return super().camera_name(key)
        words = key.split("/")
        telling = [word for word in words if not _FILLER.fullmatch(word.lower())]
        name = re.sub(r"\W+", "_", "_".join(telling or words[:1]))
        return f"observation.images.{'camera_' * name.isdigit()}{name}"

    @functools.cached_property
    def _contents(self) -> _Contents:
        files = visible_files(self.path, self.source)
        paths = [files.pop(name) for name in self._table_names(files)]
        table = joined([_READERS[path.suffix.lower()](path) for path in paths])
        images = {name: path for name, path in files.items() if _is_image_file(name, path)}
        table.extend(take_arrays(files, images, table))
        # The rest of robomill sees the columns that the patterns stand for.
        by_name = paths[0].stem if paths[1:] and self.source.table is None else None
        chosen = {key: _expanded(key, self.source, table, by_name) for key in _USUAL}
        self.source = source = self.source.model_copy(update=chosen)
        state_keys, action_keys = _usual("state", table), _usual("action", table)
        actions = source.action or action_keys
        states = [key for key in self.vector_keys(state_keys, action_keys) if key not in actions]
        has_last = end_at_last_action(table, self, states, actions)
        refuse_unread_numbers(table, self)
        with concerning(file=table.file):
            stack = stack_of(self, arrays := arrays_of(table), table.rows, states, actions)
        keys = state_keys, action_keys
        return _Contents(table, arrays, stack, files, list(images), keys, has_last)

    def read(self, position: int) -> Episode:
        whole, arrays, stack, files, images, (state_keys, action_keys), has_last = self._contents
        if stack and len(stack) != len(self.numbers):  # Its first lines did not show it.
            raise unsure(stack.key, len(stack))
        table = episode_of(whole, arrays, stack, position) if stack else whole.copy()
        parts, vector_keys = Parts(self, table.rows), self.vector_keys(state_keys, action_keys)
        for key in stack.add_own_values(parts, arrays, position) if stack else ():
            table.columns.pop(key, None)
            table.constants.pop(key, None)
        seconds = take_clock(table, parts)
        for key in table.columns.keys() & {TIMESTAMP, FRAME_INDEX}:
            if parts.is_wanted(key):
                table.columns[f"source.{key}"] = table.columns[key]
            del table.columns[key]
        self._read_words(table)
        runs = list(runs_in(images, whole.rows))
        named = take_named_images(table, parts, images, runs)
        if stack:
            self._refuse_loose_footage(stack, files, runs, named)
        table.add_to(parts, vector_keys)
        clocks = find_clocks(table, vector_keys) if seconds is None else []
        cameras = Cameras(parts, files, clocks[0].seconds if clocks else seconds, has_last)
        video_fps, used = cameras.add_videos(), cameras.used
        cameras.add_images(runs, named)
        used.update(name for name, path in files.items() if _add_description(parts, name, path))
        stated = None if self.source.fps else _stated_rate(parts.metadata)
        if seconds is None and not (clocks or stated or self.source.fps or stack):
            clocks = self._clocks_beside(files, used, table.rows, has_last)
        lose_files(parts, {name: path for name, path in files.items() if name not in used})
        parts.findings += _unclear_outcomes(parts.metadata)
        rate = rate_by(clocks, parts, stated, video_fps) if seconds is None else rate_of(seconds)
        fps = None if self.source.fps else stated or rate
        names = {key: [key] for key, own in table.columns.items() if is_flat(own)}
        task = self._task(table, parts)
        return parts.episode(state_keys, action_keys, task, fps=fps, names=names, file=table.file)

    def _clocks_beside(
        self, files: Mapping[str, Path], used: set[str], rows: int, has_last: bool
    ) -> list[Clock]:
        """A table like timestamps.csv knows the rate better than a video's header does."""
        for name, path in files.items():
            if is_table(path) and is_clock_table(path) and not self.drops(name):
                with contextlib.suppress(Unreadable), reading():  # It is then reported as unread.
                    table = _READERS[path.suffix.lower()](path)
                    table.columns = {
                        f"{path.stem}/{key}": head(key, own, rows) if table.rows > rows else own
                        for key, own in table.columns.items()
                    }
                    if table.rows in (rows, rows + has_last) and (found := find_clocks(table, ())):
                        used.add(name)
                        return found
        return []

    def _refuse_loose_footage(
        self, stack: Stack, files: Collection[str], runs: Sequence[Run], named: Mapping[str, Any]
    ) -> None:
        """Nothing says which episodes a video or a run of images beside the table shows."""
        taken = {names[0] for names in named.values()}
        loose = [run.key for run in runs if taken.isdisjoint(run.names)]
        loose += [n.rpartition(".")[0] for n in files if n.lower().endswith(VIDEO_ENDINGS)]
        if loose := [key for key in loose if not self.drops(key, as_camera=True)]:
            problem = f"The table holds several episodes by {stack.key}, and no row names its "
            problem += f"image in {listed(loose)}."
            fixes = fix("Do without them", ExtendOption("drop", loose)), as_one(stack.key)
            raise Unreadable("setting-needed", problem, "Give each episode a folder.", fixes=fixes)

    def _table_names(self, files: Mapping[str, Path]) -> list[str]:
        tables = [name for name, path in files.items() if is_table(path) and is_utf8(str(path))]
        if self.source.table is None:
            usual = [path.name for path in tables_of(self.path) if path.name in tables]
            if not usual:
                problem = "Its table is hidden, is a link to outside, or is not named in UTF-8."
                raise Unreadable("unreadable", problem, "Replace it with a plainly named copy.")
            # The action's table comes first. Alone, it would make an episode without a state.
            usual.sort(key=lambda name: not is_action_table(name))
            if len(usual) > 1 and sum(map(is_action_table, usual)) != 1:
                problem = f"The folder holds several tables: {listed(usual)}."
                joining = fix("Join them", SetOption("table", usual))
                raise Undecided(problem, "Name one", AskOption("table", usual[:1]), joining)
            return usual
        names = []
        for pattern in self.source.table:
            found = [pattern] if pattern in tables else fnmatch.filter(tables, pattern)
            if not found:
                raise lacking("table", pattern, tables)
            names += found
        return list(dict.fromkeys(names))

    def _task(self, table: Table, parts: Parts) -> str | None:
        if self.source.task_key or "task" in parts.columns:
            return None
        for key in _named(_TASKS, parts.columns):
            if isinstance(texts := table.columns.get(key), list):
                parts.tasks = texts
                return None
        stated = (parts.metadata[key] for key in _named(_TASKS, parts.metadata))
        return next((text.strip() for text in stated if isinstance(text, str)), None)

    def _read_words(self, table: Table) -> None:
        """Tasks lose the spaces around them, and a success in words becomes a flag."""
        for key, column in table.columns.items():
            if not isinstance(column, list) or not any(column):
                continue
            if key.lower() in _TASKS:
                table.columns[key] = [text.strip() for text in column]
            elif is_success_flag(self.column_name(key)):
                table.columns[key] = _flags(column)


def _may_name_episodes(path: Path) -> bool:
    if path.suffix.lower() in (".npz", ".npy", ".parquet"):
        return True
    with path.open(errors="replace") as file:
        return any(map(may_part_episodes, set(re.findall(r"[^\W\d][\w ]*", file.read(2**16)))))


def _is_image_file(name: str, path: Path) -> bool:
    return path.suffix.lower() in IMAGE_ENDINGS or holds_an_image(name, path)


def _named(names: Sequence[str], keys: Collection[str]) -> list[str]:
    return [key for name in names for key in keys if key.lower() == name]


def _flags(words: Sequence[str]) -> Stored | Fault:
    flags = list(map(truth_of, words))
    if None not in flags:
        return Stored.of(np.array(flags))
    row = flags.index(None)
    return Fault(f"because row {row + 1} holds {words[row][:40]!r}, which is not true or false")


def _unclear_outcomes(values: Mapping[str, Any]) -> Iterator[Finding]:
    for key, value in values.items():
        if is_success_flag(key) and value and truth_of(value) is None:
            problem = f"{key} is {value!r:.40}, so the episode is neither a success nor a failure."
            yield Finding("data-unread", problem, "Write true or false.", feature=key)


def _stated_rate(values: Mapping[str, Any]) -> float | None:
    for rate in (values[key] for key in _named(["fps"], values)):
        if isinstance(rate, str | int | float) and (text := str(rate).strip()):
            if not NUMBER.fullmatch(text):
                problem = f"A JSON file gives fps as {rate!r:.40}, which is not a number."
                stating = asking("State the rate", "fps")
                raise Unreadable("unreadable", problem, "Correct it.", fixes=(stating,))
            if 0 < (fps := float(text.replace(",", "."))) < math.inf:
                return fps
    return None


def _expanded(
    setting: str, source: Source, table: Table, action_table: str | None
) -> tuple[str, ...] | None:
    """Matches keep the table's order, unless only their numbers tell them apart.

    If the action has a table of its own, `*` does not mix that with the state's.
    """
    if (patterns := getattr(source, setting)) is None:
        return None
    commands = {key for own, key in table.spellings.items() if own.startswith(f"{action_table}/")}
    keys, known = [], {key: key for key in (*table.columns, *table.constants)}
    for pattern in patterns:
        if pattern in known | table.spellings:
            keys.append((table.spellings | known)[pattern])
            continue
        is_of_a_table = any(name.startswith(pattern[:-1]) for name in table.spellings)
        found = _matching(pattern, table.spellings if is_of_a_table and "/" in pattern else known)
        found = found or _matching(pattern, table.spellings)
        found = found or _matching(pattern, {key.replace("/", "."): key for key in known})
        if commands:
            found = [key for key in found if (key in commands) == (setting == "action")] or found
        if len({re.sub(r"\d+", "", key) for key in found}) == 1:
            found.sort(key=natural_order)
        keys += found or [pattern]
    return tuple(dict.fromkeys(keys))


def _matching(pattern: str, keys: Mapping[str, str]) -> list[str]:
    """`keys` are by their spellings. No pattern means the clock or the frame numbers."""
    values = {
        name: key for name, key in keys.items() if not is_time_key(key) and key != FRAME_INDEX
    }
    found = [key for name, key in values.items() if fnmatch.fnmatchcase(name, pattern)]
    lower = (
        key for name, key in values.items() if fnmatch.fnmatchcase(name.lower(), pattern.lower())
    )
    return found or list(lower)


def _usual(setting: str, table: Table) -> Sequence[str]:
    for flags, name in itertools.product((re.NOFLAG, re.IGNORECASE), _USUAL[setting]):
        pattern = rf"{re.escape(name)}([_.]?\d+)?"
        found = [key for key in table.columns if re.fullmatch(pattern, key, flags)]
        numbered = rf"{re.escape(name)}/\d+"  # The columns without names in a table of that name.
        spelled = (
            key for own, key in table.spellings.items() if re.fullmatch(numbered, own, flags)
        )
        if found := found or list(spelled):
            return sorted(found, key=natural_order)
    return []


def _add_description(parts: Parts, name: str, path: Path) -> bool:
    """Take a small JSON object as the episode's values, and a file like task.txt as one."""
    stem, ending = path.stem.lower(), path.suffix.lower()
    is_text = ending == ".txt" and stem in _TASKS
    if "/" in name or not (is_text or ending == ".json"):
        return False
    if path.stat().st_size > MAX_EPISODE_CHARACTERS or not parts.is_wanted(name):
        return False
    if is_text:
        parts.add_attribute(name, read_text(path).strip(), stem)
    elif isinstance(values := read_json(path, Any), dict):
        for key, value in values.items():
            parts.add_attribute(f"{name}/{key}", value, key)
    else:
        return False
    return True
