"""The cached units of scanning: a recording's head, and batches of its episodes.

Each unit reads the recording by itself and writes its own files, so that any process on any
machine can run it.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from pipeline.findings import Finding
from pipeline.sources.columns import distinct_texts
from pipeline.sources.episode import TASK, Packets, Recording
from pipeline.sources.formats import open_recording
from pipeline.sources.locate import RecordingFiles
from pipeline.store.records import replacing, save
from pipeline.validation.episode import Examined, Recipe, as_findings, examine
from pipeline.validation.layout import Layout, layout_of
from pipeline.validation.spreads import Spread, Spreads
from pipeline.video.clip import Clip

_BATCH_BYTES = 48_000_000
_MOST_BATCHES = 256
_ABOUT_THE_RECORDING = (
    "metadata-differs",
    "column-missing",
    "fps-unknown",
    "data-unread",
    "state-missing",
)


@dataclass(frozen=True)
class Head:
    format: str = "unknown"
    robot_type: str | None = None
    numbers: tuple[int, ...] = ()
    numbered: bool = True
    metadata: dict[str, Any] = field(default_factory=dict)
    findings: tuple[Finding, ...] = ()


@dataclass(frozen=True, slots=True)
class Scanned:
    """One episode. Without a layout it failed a check, and only what could be read is here."""

    position: int
    length: int = 0
    tasks: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()
    spans: dict[str, Clip] = field(default_factory=dict)  # The video it claims, for the report.
    hash: str = ""
    layout: int | None = None
    notes: tuple[int, ...] = ()  # Places in the batch's list.
    slot: int = 0  # Its place in the file of rows for that layout.
    row_bytes: int = 0
    copied: dict[str, Clip] = field(default_factory=dict)  # Other cameras are encoded.


@dataclass
class BatchResult:
    episodes: list[Scanned] = field(default_factory=list)
    layouts: list[Layout] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    keys: list[str] = field(default_factory=list)
    has_timestamps: bool = True
    fps: float | None = None  # As recorded.
    # Of the finite states and actions as recorded, by feature and width.
    spreads: dict[str, dict[int, Spread]] = field(default_factory=dict)


@dataclass(frozen=True)
class RecordingScan:
    found: RecordingFiles
    recipe: Recipe
    folder: Path  # In the cache, named by everything that the results depend on.
    batch_episodes: int | None = None
    least_batches: int = 1

    @property
    def head_file(self) -> Path:
        return self.folder / "head.json"

    def open(self) -> contextlib.closing[Recording]:
        return contextlib.closing(open_recording(self.found.path, self.recipe.source))

    def run(self) -> None:
        findings = [_outside(link) for link in self.found.listing.links_outside]
        head = Head()
        if not findings:
            with as_findings(findings), self.open() as recording:
                findings += recording.inspect()
                head = Head(
                    recording.format,
                    recording.robot_type,
                    tuple(recording.numbers),
                    recording.numbered,
                    recording.metadata,
                )
                if not head.numbers:
                    findings.append(
                        Finding("empty-recording", "It holds no episode.", "Remove it.")
                    )
        save(self.head_file, replace(head, findings=tuple(findings)))

    def batches(self, head: Head) -> list["Batch"]:
        count = len(head.numbers)
        fitting = count * _BATCH_BYTES // max(1, self.found.listing.size)
        size = self.batch_episodes or max(
            1, -(-count // _MOST_BATCHES), min(fitting, 500, count // self.least_batches)
        )
        return [Batch(self, start, min(start + size, count)) for start in range(0, count, size)]


def _outside(link: str) -> Finding:
    remedy = "Put the file itself there, or set `follow_links: true` if you trust the link."
    return Finding("path-outside", "This link leads out of the recording.", remedy, file=link)


@dataclass(frozen=True)
class Batch:
    scan: RecordingScan
    start: int
    stop: int

    @property
    def result_file(self) -> Path:
        return self.scan.folder / f"batch-{self.start}.json"

    def rows_file(self, layout: int) -> Path:
        return self.scan.folder / f"batch-{self.start}-{layout}.arrow"

    def run(self) -> None:
        result = BatchResult()
        keys: set[str] = set()
        notes: dict[str, int] = {}
        spreads = Spreads()
        with contextlib.ExitStack() as stack:
            writers: dict[int, Any] = {}
            for position, number, examined in self._examined():
                scanned = _summarise(position, examined, result.layouts)
                if examined.ready is not None and self.scan.recipe.for_merging:
                    rows = examined.ready.rows
                    assert scanned.layout is not None
                    if scanned.layout not in writers:
                        path = stack.enter_context(replacing(self.rows_file(scanned.layout)))
                        file = stack.enter_context(pa.OSFile(str(path), "wb"))
                        writers[scanned.layout] = stack.enter_context(
                            pa.ipc.new_file(file, rows.schema)
                        )
                    writer = writers[scanned.layout]
                    scanned = replace(scanned, slot=writer.stats.num_record_batches)
                    writer.write_table(rows.combine_chunks())
                if shown := examined.ready or examined.as_read:
                    own = tuple(notes.setdefault(note, len(notes)) for note in shown.notes)
                    scanned = replace(scanned, notes=own)
                result.episodes.append(scanned)
                result.findings += [_placed(finding, number) for finding in examined.findings]
                result.fps = result.fps or (examined.as_read.fps if examined.as_read else None)
                result.has_timestamps &= examined.has_timestamps
                keys |= examined.keys
                spreads.add(examined)
        result.keys, result.notes = sorted(keys), list(notes)
        result.findings = list(dict.fromkeys(result.findings))
        result.spreads = spreads.result()
        save(self.result_file, result)

    def _examined(self) -> Iterator[tuple[int, int | None, Examined]]:
        failures: list[Finding] = []
        with contextlib.ExitStack() as stack:
            with as_findings(failures):
                recording = stack.enter_context(self.scan.open())
            for position in range(self.start, self.stop):
                if failures:
                    yield position, None, Examined(failures)
                else:
                    yield (
                        position,
                        recording.numbers[position],
                        examine(recording, position, self.scan.recipe),
                    )


def _placed(finding: Finding, number: int | None) -> Finding:
    is_general = finding.code in _ABOUT_THE_RECORDING or finding.kind.cause == "settings"
    return finding if is_general else replace(finding, episode=number)


def _summarise(position: int, examined: Examined, layouts: list[Layout]) -> Scanned:
    read, ready = examined.as_read, examined.ready
    if read is None:
        return Scanned(position)
    rows = (ready or read).rows
    spans = {name: c.clip for name, c in read.cameras.items() if isinstance(c, Packets)}
    tasks = tuple(distinct_texts(rows[TASK]))
    if ready is None:
        return Scanned(position, len(rows), tasks, tuple(read.splits), spans)
    layout = layout_of(ready)
    same = [
        i
        for i, known in enumerate(layouts)
        if known == layout and list(known.columns) == list(layout.columns)
    ]
    if not same:
        layouts.append(layout)
    copied = {name: c.clip for name, c in ready.cameras.items() if isinstance(c, Packets)}
    return Scanned(
        position,
        len(rows),
        tasks,
        tuple(read.splits),
        spans,
        hash=examined.hash,
        layout=same[0] if same else len(layouts) - 1,
        row_bytes=_stored_bytes(rows, layout),
        copied=copied,
    )


def _stored_bytes(rows: pa.Table, layout: Layout) -> int:
    texts = sum(rows[key].nbytes for key, c in layout.columns.items() if c.dtype == "string")
    return int(texts + len(rows) * layout.number_bytes)
