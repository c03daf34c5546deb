"""What a LeRobot dataset says about itself: info.json, tasks, and the list of episodes."""

import contextlib
import itertools
import re
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import BaseModel, ConfigDict, Field

from robomill.core.annotations import type_text
from robomill.core.depth import DepthCoding
from robomill.core.findings import Finding, Unreadable
from robomill.core.fixes import Repair, fix
from robomill.sources import modality
from robomill.sources.declared import Object, parse_json, read_json, required
from robomill.sources.faults import as_findings, concerning, reading, refusing
from robomill.sources.files import inside, is_utf8, list_files, refuse_lfs_pointer, visible
from robomill.sources.lerobot.claims import REPAIRING
from robomill.sources.lerobot.episode_values import EpisodeValues, is_further_column, values_of
from robomill.sources.lerobot.spellings import Splits, dimension_names
from robomill.sources.memory import kept_while_ingesting

DATA_PATH = "data/chunk-{chunk_index:03d}/file-{file_index:03d}.parquet"
VIDEO_PATH = "videos/{video_key}/chunk-{chunk_index:03d}/file-{file_index:03d}.mp4"
V2_DATA_PATH = "data/chunk-{episode_chunk:03d}/episode_{episode_index:06d}.parquet"
V2_VIDEO_PATH = "videos/chunk-{episode_chunk:03d}/{video_key}/episode_{episode_index:06d}.mp4"
INFO = "meta/info.json"
NO_FILE = ""  # Of a span that the list of episodes does not give.
SPAN_CELLS = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
_NUMBERS = ("episode_index", "chunk_index", "episode_chunk", "file_index", "episode_file")
_NUMBER_FIELD = re.compile(rf"{{({'|'.join(_NUMBERS)})(:[0-9]{{0,2}}d?)?}}")
_RESTORE = "Restore the file from a copy."


class Feature(BaseModel, defer_build=True):
    dtype: str
    shape: list[Annotated[int, Field(lt=2**31)] | None] | None = None
    names: Any = None
    info: dict[str, Any] | None = None
    video_info: dict[str, Any] | None = None

    @property
    def details(self) -> dict[str, Any]:
        return {**(self.video_info or {}), **(self.info or {})}

    @property
    def depth(self) -> DepthCoding | None:
        info = self.details
        is_depth = info.get("is_depth_map") or info.get("video.is_depth_map")
        if not is_depth:
            return None
        coding: DepthCoding = required(DepthCoding, vars(DepthCoding.from_info(info)), INFO)
        if not 0 < coding.depth_min + coding.shift < coding.depth_max + coding.shift < 1e9:
            raise Unreadable("unreadable", "The depth scale is not a range.", "Correct it.", INFO)
        return coding

    def coding_of(self, found: DepthCoding | None) -> DepthCoding | None:
        """Of image files. The type of their values tells the unit only where none is declared."""
        declared = self.depth
        if not (found and declared):
            return found
        return declared if self.details.get("depth_unit") else replace(declared, unit=found.unit)

    @property
    def labels(self) -> list[str]:
        return dimension_names(self.names)

    @property
    def has_open_width(self) -> bool:
        return any(size is None or size < 0 for size in self.shape or ())


class Info(BaseModel):
    model_config = ConfigDict(defer_build=True, allow_inf_nan=False)
    codebase_version: str
    fps: float = Field(ge=0.01, le=10_000)
    features: dict[str, Feature]
    robot_type: str | None = None
    total_episodes: int | None = None
    total_frames: int | None = None
    total_tasks: int | None = None
    chunks_size: int = Field(1000, gt=0)
    data_path: str | None = None
    video_path: str | None = None
    splits: dict[str, Any] | None = None
    storage_format: str | None = None
    tools: list[dict[str, Any]] | None = None

    @property
    def is_v3(self) -> bool:
        return self.codebase_version.lstrip("v").startswith("3")

    def keys_of(self, dtype: str) -> list[str]:
        return [key for key, feature in self.features.items() if feature.dtype == dtype]

    def template(self, camera: str | None) -> str:
        if camera is None:
            return _checked(self.data_path or (DATA_PATH if self.is_v3 else V2_DATA_PATH))
        return _checked(self.video_path or (VIDEO_PATH if self.is_v3 else V2_VIDEO_PATH))

    def path_of(self, camera: str | None, episode: int, chunk: int, file: int) -> str:
        numbers = dict(zip(_NUMBERS, (episode, chunk, chunk, file, file), strict=True))
        return sys.intern(self.template(camera).format(video_key=camera, **numbers))


@lru_cache(maxsize=8)
def _checked(template: str) -> str:
    if re.search("[{}]", _NUMBER_FIELD.sub("", template).replace("{video_key}", "")):
        problem = f"The path template {template!r} has an unknown field."
        raise Unreadable("unreadable", problem, "Correct it.", INFO)
    return template


@dataclass(frozen=True, slots=True)
class Span:
    """Where an episode says its images are. Without times, it claims the whole file."""

    file: str
    start: float | None = None
    end: float | None = None

    def frame_count(self, fps: float) -> int | None:
        if self.start is None or self.end is None or not abs(self.end - self.start) < 1e12:
            return None
        return round((self.end - self.start) * fps)


@dataclass(slots=True)
class Entry:
    number: int
    length: int
    data_file: str
    spans: dict[str, Span]
    row_range: tuple[int, int] | None = None
    tasks: tuple[str, ...] = ()
    episode_hash: str | None = None
    episode_id: str | None = None
    splits: tuple[str, ...] = ()
    values: EpisodeValues = field(default_factory=EpisodeValues)


@dataclass(frozen=True)
class Metadata:
    root: Path
    info: Info
    tasks: dict[int, str]
    entries: list[Entry]
    findings: list[Finding] = field(default_factory=list)
    modality: dict[str, Any] | None = None
    # The further columns of the list of episodes, with their `type_text` if it is known.
    value_types: dict[str, str | None] = field(default_factory=dict)

    def files_on_disk(self, camera: str | None) -> list[str]:
        pattern = _NUMBER_FIELD.sub("*", self.info.template(camera)).format(video_key=camera)
        path = inside(self.root, re.sub(r"\*+", "*", pattern))
        return _matching(self.root, str(path.relative_to(self.root))) if path != self.root else []


def _matching(root: Path, pattern: str) -> list[str]:
    """No writer makes a name that is not UTF-8, and Arrow cannot open one."""
    names = (str(path.relative_to(root)) for path in visible(root.glob(pattern)))
    return list(filter(is_utf8, names))


def read_metadata(root: Path) -> Metadata:
    return _read_metadata(root, list_files(root / "meta", follow_links=True).fingerprint)


@kept_while_ingesting
def _read_metadata(root: Path, fingerprint: str) -> Metadata:
    return metadata_listed_in(root, _matching(root, "meta/episodes/*/*.parquet"))


def metadata_listed_in(root: Path, episode_files: Sequence[str]) -> Metadata:
    """Of a v3 dataset, the entries are those of these files."""
    info: Info = read_json(root / INFO, Info, INFO)
    if not re.match(r"v?[23]\b", info.codebase_version):
        problem = f"This is LeRobot {info.codebase_version}; robomill reads v2.0, v2.1 and v3.0."
        raise Unreadable("unsupported-format", problem, "Convert it with LeRobot first.")
    if info.storage_format not in (None, "lerobot"):
        problem = (
            f"This LeRobot dataset has the storage_format {info.storage_format}; robomill reads "
            "only the default one, of Parquet and MP4 files."
        )
        remedy = "Give the dataset that it was converted from."
        raise Unreadable("unsupported-format", problem, remedy, INFO)
    findings: list[Finding] = []
    files, cameras = episode_files if info.is_v3 else ["meta/episodes.jsonl"], info.keys_of("video")
    entries, keys = [], dict[str, None]()
    for row in (row for name in files for row in rows_in(root, name, findings)):
        entries.append(entry := _entry(info, cameras, row))
        if entry.values.metadata != "{}":
            keys |= dict.fromkeys(row)
    splits = Splits(info.splits or {}, [entry.number for entry in entries])
    for entry in entries:
        entry.splits = splits.of(entry.number, entry.splits)
    if any(a.number > b.number for a, b in itertools.pairwise(entries)):
        findings.append(_out_of_order("episodes"))
        entries.sort(key=lambda entry: entry.number)
    tasks = _read_tasks(root, info, findings)
    types = _value_types(root, episode_files, list(filter(is_further_column, keys)))
    return Metadata(root, info, tasks, entries, findings, _read_modality(root, findings), types)


def _value_types(root: Path, files: Sequence[str], keys: list[str]) -> dict[str, str | None]:
    found: dict[str, set[pa.DataType]] = {key: set() for key in keys}
    for name in files if keys else ():
        with contextlib.suppress(Unreadable), reading(), open_parquet(root, name) as file:
            for column in file.schema_arrow:  # Its rows have told of a damaged file.
                if column.name in found and column.type != pa.null():
                    found[column.name].add(column.type)
    return {key: type_text(*own) if len(own) == 1 else None for key, own in found.items()}


def _read_modality(root: Path, findings: list[Finding]) -> dict[str, Any] | None:
    if not (root / modality.FILE).is_file():
        return None
    with contextlib.suppress(Unreadable):
        described = read_json(root / modality.FILE)
        if modality.is_modality(described):
            return dict(described)
    problem = "This is not JSON in the layout that GR00T reads, and is not carried."
    findings.append(Finding("metadata-differs", problem, _RESTORE, file=modality.FILE))
    return None


def _out_of_order(what: str) -> Finding:
    problem = f"The {what} are not listed in order, and LeRobot looks them up by position."
    return Finding("metadata-differs", problem, "Train on robomill's output, which is in order.")


def open_parquet(root: Path, name: str) -> pq.ParquetFile:
    path, saving = inside(root, name), fix("Keep what is whole", Repair())
    try:
        with concerning(file=name):
            refuse_lfs_pointer(path)
        return pq.ParquetFile(
            path, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        )
    except FileNotFoundError:
        raise Unreadable("file-missing", "The file does not exist.", saving, name) from None
    except pa.ArrowInvalid:
        problem = "The parquet file has no footer, as after a killed recording or a broken copy."
        raise Unreadable("file-truncated", problem, saving, name) from None


def rows_in(root: Path, name: str, findings: list[Finding]) -> Iterator[dict[str, Any]]:
    """Yield what can be read of a table of `meta`, and add a finding for what cannot."""
    if name.endswith(".jsonl"):
        yield from _json_lines(root, name, findings)
        return
    with as_findings(findings), reading(), open_parquet(root, name) as file:
        wanted = [column for column in file.schema_arrow.names if not column.startswith("stats/")]
        for batch in file.iter_batches(4096, columns=wanted):
            with refusing((ValueError, OverflowError), "unreadable", "A cell is damaged", name):
                rows = batch.to_pylist()
            yield from rows


def _json_lines(root: Path, name: str, findings: list[Finding]) -> Iterator[dict[str, Any]]:
    if not (root / name).is_file():
        findings.append(Finding("file-missing", "The file does not exist.", _RESTORE, file=name))
        return
    refuse_lfs_pointer(root / name)
    with (root / name).open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                if line.strip():
                    yield required(Object, parse_json(line, f"Line {number}"), name)
            except Unreadable as error:
                fault = Finding("file-truncated", error.finding.problem, "Correct the line.")
                findings.append(replace(fault, file=name, fixes=(REPAIRING,)))


def _entry(info: Info, cameras: list[str], row: dict[str, Any]) -> Entry:
    def cell(kind: Any, key: str, default: Any = None) -> Any:
        value = row.get(key)
        is_empty = value is None or value != value  # pandas writes NaN for it.
        return default if is_empty else required(kind, value, "meta/episodes", key)

    def path(camera: str | None, prefix: str) -> str:
        chunk = cell(int, f"{prefix}/chunk_index", 0) if info.is_v3 else number // info.chunks_size
        return info.path_of(camera, number, chunk, cell(int, f"{prefix}/file_index", 0))

    def span(camera: str) -> Span:
        prefix = f"videos/{camera}"
        start, end = cell(float, f"{prefix}/from_timestamp"), cell(float, f"{prefix}/to_timestamp")
        # Of several episodes, one that names neither file nor time is not at the first's start.
        is_absent = start is None and all(cell(float, f"{prefix}/{c}") is None for c in SPAN_CELLS)
        if is_absent and info.total_episodes != 1 and "file_index" in info.template(camera):
            return Span(NO_FILE)
        return Span(path(camera, prefix), start, end)

    number, length = cell(int, "episode_index", -1), cell(int, "length", -1)
    if not (0 <= number < 2**48 and 0 <= length < 2**48):
        problem = "An entry in the list of episodes has no valid episode_index or length."
        raise Unreadable("unreadable", problem, _RESTORE, "meta/episodes")
    spans = dict(zip(cameras, map(span, cameras), strict=True))
    first, end = cell(int, "dataset_from_index"), cell(int, "dataset_to_index")
    tasks = row.get("tasks") or []
    episode_hash = cell(str, "episode_hash")
    return Entry(
        number,
        length,
        path(None, "data"),
        spans,
        None if first is None or end is None else (first, end),
        tuple(sys.intern(str(task)) for task in (tasks if isinstance(tasks, list) else [tasks])),
        episode_hash,
        str(row["episode_id"]) if episode_hash and row.get("episode_id") else None,
        cell(tuple[str, ...], "source_splits", ()),
        values_of(row),
    )


def _read_tasks(root: Path, info: Info, findings: list[Finding]) -> dict[int, str]:
    lines, table = "meta/tasks.jsonl", "meta/tasks.parquet"
    is_lines = not info.is_v3 or (root / lines).exists() > (root / table).exists()
    tasks = {}
    for position, row in enumerate(rows_in(root, lines if is_lines else table, findings)):
        number = required(int, row.get("task_index", position), "meta/tasks", "task_index")
        tasks[number] = str(row.get("task") or row.get("__index_level_0__") or "")
    if info.is_v3 and list(tasks) != list(range(len(tasks))):
        findings.append(_out_of_order("tasks"))
    return tasks
