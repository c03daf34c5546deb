"""Read a merged dataset back as if a stranger had written it, and compare it with its sources.

Nothing here sees the plan: positions come from the dataset's own metadata.
"""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from pipeline.findings import Finding, errors_in
from pipeline.merge.plan import plan_runs
from pipeline.merge.staged import RowsAt, staged_rows
from pipeline.parallel import in_processes
from pipeline.settings.schema import Ranges, Source
from pipeline.sources.episode import Episode, Packets
from pipeline.sources.lerobot.inspection import numbering_faults, sharing_faults
from pipeline.sources.lerobot.metadata import read_metadata
from pipeline.sources.lerobot.reader import LeRobotRecording
from pipeline.validation.episode import as_findings
from pipeline.validation.rows import row_faults
from pipeline.video.index import Ints, read_index
from pipeline.video.join import Clip

_FRAMES_AT_A_TIME = 100_000
_REMEDY = "Run again. If it recurs with sources that did not change, it is a fault in robomill."


@dataclass(frozen=True)
class _Stretch:
    folder: Path
    action_range: Ranges
    first: int
    rows: Sequence[RowsAt]
    clips: Sequence[Mapping[str, Clip]]


def verify(
    folder: Path, action_range: Ranges, rows: Sequence[RowsAt], clips: Sequence[Mapping[str, Clip]]
) -> list[Finding]:
    metadata = read_metadata(folder)
    if len(metadata.entries) != len(rows):
        problem = f"The output has {len(metadata.entries)} episodes, the sources {len(rows)}."
        return [Finding("merge-mismatch", problem, _REMEDY)]
    findings = [*metadata.findings, *numbering_faults(metadata)]
    for camera in metadata.info.keys_of("video"):
        findings += sharing_faults(metadata, camera)
    # What is only a warning in a source is not good enough for the output.
    findings = [replace(finding, code="merge-mismatch") for finding in findings]
    stretches = [
        _Stretch(
            folder, action_range, run.start, rows[run.start : run.stop], clips[run.start : run.stop]
        )
        for run in plan_runs([entry.length for entry in metadata.entries], _FRAMES_AT_A_TIME)
    ]
    return findings + [f for part in in_processes(_verify, stretches, "Verifying") for f in part]


def _verify(stretch: _Stretch) -> list[Finding]:
    source = Source(path=str(stretch.folder), action_range=stretch.action_range)
    findings: list[Finding] = []
    with contextlib.closing(LeRobotRecording(read_metadata(stretch.folder), source)) as output:
        originals = zip(staged_rows(stretch.rows), stretch.clips, strict=True)
        for position, (rows, clips) in enumerate(originals, stretch.first):
            faults: list[Finding] = []
            with as_findings(faults):
                episode = output.read(position)
                faults += [*episode.findings, *row_faults(episode, source)]
                if not errors_in(faults):
                    faults += _differences(episode, rows, clips)
            findings += [replace(fault, episode=position) for fault in faults]
    return findings


def _differences(
    episode: Episode, rows: pa.RecordBatch, clips: Mapping[str, Clip]
) -> Iterator[Finding]:
    for key, original in zip(rows.schema.names, rows.columns, strict=True):
        written = episode.rows[key].chunk(0)
        if not written.equals(
            original if original.type == written.type else original.cast(written.type)
        ):
            yield Finding("merge-mismatch", f"{key} differs from its source.", _REMEDY, feature=key)
    for key, clip in clips.items():
        camera = episode.cameras[key]
        assert isinstance(camera, Packets)
        same_header = read_index(camera.clip.path).header == read_index(clip.path).header
        if not (same_header and np.array_equal(_packet_sizes(camera.clip), _packet_sizes(clip))):
            problem = f"The packets of {key} are not those of its source."
            yield Finding("merge-mismatch", problem, _REMEDY, feature=key)


def _packet_sizes(clip: Clip) -> Ints:
    index = read_index(clip.path)
    return index.sizes[index.packets[clip.first_frame : clip.first_frame + clip.frame_count]]
