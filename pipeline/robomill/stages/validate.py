"""Write the catalog and the report, and open or close the gate."""

import tempfile
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic_core import to_json

from robomill import __version__
from robomill.catalog.similarity import nearest_first
from robomill.catalog.source import IngestedSource
from robomill.catalog.table import parquet_bytes
from robomill.catalog.verdict import Unchecked, Verdict, not_checked
from robomill.core.digest import STAGE_VERSIONS, digest_of, file_digest
from robomill.core.settings import Settings
from robomill.report.document import Report
from robomill.report.entries import Entry, Wording
from robomill.report.write import has_report, read_report, withdraw_notice, write_report
from robomill.stages.cache import Glance
from robomill.stages.gate import current_verdict, merge_keys
from robomill.stages.merge import Built
from robomill.stages.notices import note_owner
from robomill.stages.project import Project
from robomill.stages.saved import SavedVerdict, verdict_file
from robomill.store.records import load, save_if_changed


class ReadSource(NamedTuple):
    source: IngestedSource  # Without what the user has left out.
    entries: list[Entry]
    unchecked: list[Unchecked]


def read_source(project: Project, name: str) -> Built[ReadSource]:
    # On a cluster, the step that spreads the work has asked for the newest files already.
    project.read([name], refresh=not project.settings.cluster, retry=True)
    catalog, _ = project.catalog_of([name])
    source = catalog.considered(catalog.sources[0])
    findings = [*catalog.unknown_names[name].values(), *catalog.findings, *source.findings]
    shards = [*(r.shard for r in source.recordings.values()), *source.edited]
    content = [source.fingerprint, [shard.folder.name for shard in shards], list(catalog.left_out)]
    shown = Wording(project.settings, catalog, findings, False).entries()
    read = ReadSource(source, shown, list(not_checked(catalog, source, project.settings.deep)))
    return Built(digest_of(content, findings), read, name not in project.with_news)


def write_catalog(project: Project) -> Built[pa.Table]:
    table, path = project.verdict().table, project.workspace.catalog
    was_written = save_if_changed(path, parquet_bytes(table))
    return Built(file_digest(path), table, not was_written)


def is_catalog_of(project: Project, saved: SavedVerdict | None) -> bool:
    path = project.workspace.catalog
    return saved is not None and path.is_file() and saved.catalog == file_digest(path)


def present_catalog(project: Project, like: str | None = None) -> pa.Table:
    """The catalog of the sources as they are now. Only the cache is written to."""
    if like is None and is_catalog_of(project, current_verdict(project)):
        return pq.read_table(project.workspace.catalog)
    project.inputs.require_apart(project.workspace.root)
    # The caller may be a step of the very run that holds the lock, and must not wait for it.
    if project.workspace.is_busy() and not project.inputs.manifest:
        with tempfile.TemporaryDirectory() as scratch:
            glance = Glance(project.inputs, Path(scratch))
            return table_like(Project(project.inputs, glance).verdict(), like)
    with project.workspace.locked():
        return table_like(project.verdict(), like)


def table_like(verdict: Verdict, like: str | None) -> pa.Table:
    """The catalog. With an episode's id, it lacks that episode and has the most alike first."""
    if like is None:
        return verdict.table
    return verdict.table.take(pa.array(nearest_first(verdict.catalog, like), pa.int64()))


def rules_of_verdict(s: Settings) -> object:
    """The settings that the verdict and its report depend on, besides those of the sources."""
    leaving_out = (s.on_invalid, s.max_bad_share, s.on_duplicate, s.filter, s.curate)
    return leaving_out, s.link_overlaps, s.severity, s.gone_episodes


def write_verdict(project: Project) -> Built[Report]:
    """Its key is what the steps below rest on, so a report that says the same makes none stale."""
    occasion, with_catalog = project.occasion, project.inputs.settings_file is not None
    verdict, cache = project.verdict(), project.workspace.cache
    shards = [r.shard for source in verdict.sources for r in source.recordings.values()]
    shards += [shard for source in verdict.sources for shard in source.edited]
    folders = [str(shard.folder.relative_to(cache)) for shard in shards]
    keys = merge_keys(verdict)
    shown = [(s.settings, s.files.commit, s.fingerprint, s.notes) for s in verdict.sources]
    saved = SavedVerdict(
        project.inputs.key(source.files for source in verdict.sources),
        verdict.passed,
        digest_of(
            [STAGE_VERSIONS["report"], __version__, rules_of_verdict(project.settings)],
            [shown, folders, verdict.findings, verdict.blocking, keys],
            [list(verdict.catalog.left_out.items()), verdict.not_checked, occasion.repairs],
        ),
        keys,
        digest_of(verdict.splits_if_any) if with_catalog else None,
        file_digest(project.workspace.catalog) if with_catalog else None,
        folders,
        list(dict.fromkeys(str(shard.files.path) for shard in shards)),
    )
    before = load(verdict_file(project.workspace), SavedVerdict)
    was_current = before and before.report_key == saved.report_key and has_report(project.report)
    if not was_current:
        verdict_file(project.workspace).unlink(missing_ok=True)
        write_report(project.report, verdict, occasion)
    withdraw_notice(project.report)
    if occasion.settings_file:
        note_owner(project.workspace, occasion.settings_file)
    save_if_changed(verdict_file(project.workspace), to_json(saved))
    return Built(digest_of(verdict.passed, keys), read_report(project.report), bool(was_current))
