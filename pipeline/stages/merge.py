"""Bring one embodiment's merged dataset up to date."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.errors import GateClosed
from pipeline.export.lerobot.build import build_dataset
from pipeline.export.lerobot.clips import ClipBatch, clips_of, pending_clips
from pipeline.findings import Finding
from pipeline.parallel import in_threads
from pipeline.stages.project import Project
from pipeline.stages.validate import current_verdict, validate
from pipeline.store.folder import (
    current_stamp,
    read_stamp,
    require_ours,
    reusable_files,
    staging,
    swap_in,
)
from pipeline.validation.verdict import Selection

_EPISODES_PER_TASK = 2  # Few, so that the threads finish together.


@dataclass(frozen=True)
class Merged:
    """With findings, the new dataset failed its checks and the old one is still in place."""

    key: str
    summary: dict[str, Any]
    was_current: bool = False
    findings: list[Finding] = field(default_factory=list)


def pending_encodes(project: Project, embodiment: str) -> list[ClipBatch]:
    """Return the picture work that `merge` would do itself, for other machines to do first."""
    if current_stamp(
        project.workspace.merged(embodiment), project.require_verdict().merge_keys[embodiment]
    ):
        return []
    episodes = _selection(project, embodiment).episodes
    return pending_clips([clips_of(episode, project.settings.video) for episode in episodes])


def _selection(project: Project, embodiment: str) -> Selection:
    verdict = current_verdict(project)
    selection = verdict.selections.get(embodiment)
    if selection is None or selection.key != project.require_verdict().merge_keys[embodiment]:
        # Bad pictures were met while encoding. The report must name them before work goes on.
        validate(project)
        project.require_verdict()
    assert selection is not None
    return selection


def merge(project: Project, embodiment: str, target: Path | None = None) -> Merged:
    target = target or project.workspace.merged(embodiment)
    key = project.require_verdict().merge_keys[embodiment]
    require_ours(target)
    if found := current_stamp(target, key):
        return Merged(key, found.summary, was_current=True)
    while True:
        selection = _selection(project, embodiment)
        clips = [clips_of(episode, project.settings.video) for episode in selection.episodes]
        if all(
            in_threads(ClipBatch.run, pending_clips(clips, _EPISODES_PER_TASK), "Preparing video")
        ):
            break
        project.forget_verdict()
        validate(project)
    with staging(project.workspace.scratch) as staged:
        findings = build_dataset(
            staged,
            selection,
            clips,
            project.settings.merge,
            reusable_files(target),
            project.workspace.joined_ahead,
        )
        built = read_stamp(staged)
        assert built is not None
        try:
            project.require_verdict()
        except GateClosed:
            raise GateClosed("A source changed while it was merged. Run again.") from None
        if not findings:
            swap_in({staged: target})
    return Merged(selection.key, built.summary, findings=findings)
