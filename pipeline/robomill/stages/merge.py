"""Bring a dataset up to date through its writer: write it aside, read it back, swap it in."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import pyarrow as pa

from robomill.core.errors import OutputMismatch, raise_machine_fault
from robomill.core.findings import Finding
from robomill.ingest.videos import forget_videos
from robomill.stages import gate
from robomill.stages.project import Project
from robomill.store.records import as_record
from robomill.store.stamps import current_stamp, linked_checksums, reusable_files, stamp
from robomill.store.swap import require_ours, staging, swap_in
from robomill.writers.labels import merged_sides
from robomill.writers.lerobot.sections import Arrangement
from robomill.writers.lerobot.writer import LeRobotSummary, LeRobotWriter
from robomill.writers.plan import whole_plan
from robomill.writers.protocol import Draft, Writer

Summary = TypeVar("Summary")


@dataclass(frozen=True)
class Built(Generic[Summary]):
    key: str
    summary: Summary
    was_current: bool


def merge(project: Project, embodiment: str, target: Path | None = None) -> Built[LeRobotSummary]:
    target = target or project.workspace.merged(embodiment)
    key = gate.require_verdict(project).merge_keys[embodiment]

    def fill(draft: Draft) -> LeRobotSummary:
        whole = arrangement_of(project, embodiment)
        plan = whole_plan(whole.selection, merged_sides(gate.passed_verdict(project), embodiment))
        plan.members.sort(key=lambda member: member.number)
        return write_verified(project, LeRobotWriter(draft, plan, whole))

    return build_folder(project, target, key, LeRobotSummary, fill)


def arrangement_of(project: Project, embodiment: str) -> Arrangement:
    selection = gate.passed_selection(project, embodiment)
    return Arrangement(selection, project.settings.merge, project.workspace.sorted_rows)


def build_folder(
    project: Project, target: Path, key: str, kind: type[Summary], fill: Callable[[Draft], Summary]
) -> Built[Summary]:
    """Call `fill` on an empty draft, unless `target` was built from `key` and is untouched."""
    if summary := current_summary(project, target, key, kind):
        return Built(key, summary, was_current=True)
    with staging(project.workspace) as staged:
        summary = fill(draft := Draft(staged, reusable_files(target)))
        put_in_place(project, key, {target: (draft, summary)})
    return Built(key, summary, was_current=False)


def current_summary(
    project: Project, target: Path, key: str, kind: type[Summary]
) -> Summary | None:
    require_ours(target, project.workspace.place_of(target))
    found = current_stamp(target, key)
    return as_record(found.summary, kind) if found else None


def put_in_place(project: Project, key: str, drafts: Mapping[Path, tuple[Draft, object]]) -> None:
    """`drafts` come with their summaries, by the folder that each replaces."""
    for target, (draft, summary) in drafts.items():
        place, known = project.workspace.place_of(target), linked_checksums(draft.folder, target)
        stamp(draft.folder, place, key, summary, dict(sorted(draft.keys.items())), known)
    gate.require_unchanged(project)
    swap_in(project.workspace, {draft.folder: target for target, (draft, _) in drafts.items()})


def write_verified(project: Project, writer: Writer[Summary]) -> Summary:
    try:
        summary = writer.write()
        findings = writer.verify()
    except (pa.ArrowException, FileNotFoundError) as error:
        raise_machine_fault(error)
        findings = [Finding("merge-mismatch", f"A file could not be read ({error}).", "Run again.")]
    if findings:
        gate.require_unchanged(project)
        # A disk can change a file without changing its times, so the next run reads all again.
        project.inputs.digests.keep_only(())
        forget_videos(project.workspace.cache)
        raise OutputMismatch(findings)
    return summary
