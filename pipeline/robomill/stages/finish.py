"""The end of a run: the manifest, and the version that keeps this output."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from robomill import __version__
from robomill.catalog.verdict import Verdict
from robomill.core.digest import STAGE_VERSIONS, digest_of, file_digest
from robomill.core.errors import GateClosed
from robomill.core.settings import Settings
from robomill.core.user_code import label_of
from robomill.ingest.videos import finished_digests
from robomill.report.figures import corrections_in
from robomill.report.write import withdraw_notice
from robomill.stages.export import require_exports
from robomill.stages.gate import passed_verdict, require_current, require_merged, require_verdict
from robomill.stages.mix import require_mixtures
from robomill.stages.project import Project
from robomill.stages.remembering import followed_in
from robomill.stages.split import require_split
from robomill.stages.tidy import listed_folders, prune_cache, retire_stale_output, wanted_folders
from robomill.stages.train import frames_key, require_training
from robomill.stages.validate import is_catalog_of
from robomill.stages.videos import planned_videos
from robomill.store.manifest import EmbodimentEntry, Manifest, SourceEntry, read_manifest
from robomill.store.previews import Previews, all_previews
from robomill.store.records import save_if_changed
from robomill.store.stamps import changed_files, read_stamp
from robomill.store.versions import add_version, list_versions, part_linked_versions, prune_versions
from robomill.store.workspace import Workspace

# They say where and when a run happens, and change nothing in its result. Of the edits,
# the content counts and not the file's name.
NOT_OF_A_VERSION = (
    "output", "keep_versions", "sensor", "schedule", "publish", "cluster", "batch_episodes",
    "edits", "mirror",
)  # fmt: skip


def finish(project: Project) -> tuple[str, bool]:
    """Keep the output as the newest version. Return its id, and whether it was already."""
    workspace, manifest = project.workspace, manifest_of(project)
    assert manifest.version is not None
    paths = _whole_output(project)
    withdraw_notice(workspace.report)  # Of a step that failed, and has been run again since.
    retire_stale_output(project)
    data = to_json(manifest, indent=1)
    digested = finished_digests(workspace.cache)
    was_newest = add_version(workspace, manifest.version, paths, data, digested)
    was_written = save_if_changed(workspace.manifest, data)
    if not project.inputs.manifest:  # An older version's settings must not remove anything newer.
        prune_versions(workspace, project.settings.keep_versions)
        prune_cache(project)
    return manifest.version, was_newest and not was_written


def manifest_of(project: Project) -> Manifest:
    settings, saved = project.settings, require_verdict(project)
    embodiments = {
        name: EmbodimentEntry(require_merged(project, name), require_training(project, name))
        for name in settings.embodiment_names
    }
    if not is_catalog_of(project, saved):
        raise GateClosed("The catalog is missing or was edited. Materialize it first.")
    sources = {
        source.name: SourceEntry(
            source.fingerprint,
            source.files.commit,
            {name: recording.fingerprint for name, recording in source.recordings.items()},
            source.settings.states_its_range,
            [step.as_written() for step in source.settings.transforms],
            {own.id: own.transforms for own in corrections_in(source, source.episodes)},
        )
        for source in passed_verdict(project).sources
    }
    manifest = Manifest(1, __version__, digest_of(STAGE_VERSIONS), {}, sources, embodiments)
    inputs, followed = project.inputs, followed_in(project.inputs, passed_verdict(project))
    manifest = replace(
        manifest, user_code=inputs.code_keys, edits=inputs.edit_effects, followed=followed
    )
    results = _results_of_code(passed_verdict(project)) if inputs.code else ()
    id_ = digest_of(manifest, _portable(settings), saved.catalog, *results)[:12]
    # The cluster's addresses can hold passwords.
    stored = settings.model_dump(mode="json", exclude={"cluster"})
    return replace(manifest, settings=stored, version=id_, user_files=inputs.user_files)


def _results_of_code(verdict: Verdict) -> list[object]:
    """What the files that it reads can change in exports and the report, and in no dataset."""
    images = [e.record.images for own in verdict.selections.values() for e in own.episodes]
    said = (finding for finding in verdict.findings if ":" in finding.code)
    return [images, [(f.code, f.problem, f.remedy, f.feature, f.frames) for f in said]]


def _portable(settings: Settings) -> dict[str, Any]:
    """A version's id stays when the project is moved."""
    paths: dict[str, Any] = {"sources": {"__all__": {"path", "transforms"}}, "checks": True}
    kept = settings.model_dump(mode="json", exclude=dict.fromkeys(NOT_OF_A_VERSION, True) | paths)
    for source in kept["sources"].values():
        source["reader"] = source["reader"] and label_of(source["reader"])
    return kept


def _whole_output(project: Project) -> list[Path]:
    """Return what a version holds, having made sure that all of it is current."""
    settings, workspace = project.settings, project.workspace
    require_mixtures(project)
    paths = [*_report_files(workspace), workspace.catalog, workspace.splits]
    for name in settings.embodiment_names:
        require_exports(project, name)
        if key := frames_key(project, name):
            require_current(project, workspace.frames(name), key)
        for group in require_split(project, name).split.groups if settings.videos.enabled else ():
            previews = Previews(workspace, name, group)
            *_, keys = planned_videos(project, name, group)
            if previews.keys() != keys or len(previews.files()) < len(keys):
                raise GateClosed(f"videos/{group}/{name} is out of date. Materialize it first.")
            paths += previews.files()
    return paths + wanted_folders(workspace, settings)


def _report_files(workspace: Workspace) -> list[Path]:
    files = (workspace.report / name for name in ("report.json", "index.html"))
    return list(filter(os.path.isfile, files))


def keep_released_output(workspace: Workspace) -> None:
    """Version 0.1 kept no versions. Make its output the first, before any of it is replaced."""
    part_linked_versions(workspace)
    manifest = read_manifest(workspace.manifest)
    if manifest is None or manifest.version or list_versions(workspace):
        return
    keys = {key for entry in manifest.embodiments.values() for key in vars(entry).values()}
    folders = listed_folders(workspace, manifest)
    stamps = {folder: read_stamp(folder) for folder in folders}
    # After a run that stopped halfway, the folders are of two runs, and no version.
    is_one_run = all(s and (s.key in keys or f.parent.name == "frames") for f, s in stamps.items())
    if is_one_run and not any(map(changed_files, folders)):
        videos = [file for previews in all_previews(workspace) for file in previews.files()]
        paths = [*_report_files(workspace), *workspace.root.glob("splits.json"), *videos, *folders]
        id_ = file_digest(workspace.manifest)[:12]
        add_version(workspace, id_, paths, workspace.manifest.read_bytes())
