"""Publish one embodiment's merged dataset, unless exactly this one was published before."""

import os

from pipeline.digest import digest_of
from pipeline.errors import GateClosed, RobomillError
from pipeline.findings import Unreadable
from pipeline.report.document import Report
from pipeline.stages.gate import require_merged
from pipeline.stages.project import Project
from pipeline.store.records import load, save
from pipeline.store.stamps import read_stamp
from pipeline.store.swap import link_or_copy, staging


def publish(project: Project, embodiment: str) -> tuple[str, bool]:
    """Return the published commit, and whether it was up to date."""
    from pipeline.hub.publish import dataset_card, upload  # The client is slow to import.

    target, workspace = project.settings.publish[embodiment], project.workspace
    key = digest_of(require_merged(project, embodiment), target, os.environ.get("HF_ENDPOINT"))
    record = workspace.state / "published" / f"{embodiment}.json"
    before = load(record, dict) or {}
    if before.get("key") == key:
        return before["commit"], True
    merged = workspace.merged(embodiment)
    report, stamp = load(project.report / "report.json", Report), read_stamp(merged)
    if report is None or stamp is None:
        raise GateClosed("The report is missing. Materialize validation_report first.")
    record.unlink(missing_ok=True)
    with staging(workspace) as folder:
        for name in stamp.files:
            link_or_copy(merged / name, folder / name)
        (folder / "README.md").write_text(dataset_card(embodiment, report), encoding="utf-8")
        try:
            commit = upload(folder, target)
        except Unreadable as error:
            raise RobomillError(f"Publishing failed. {error}") from None
    save(record, {"key": key, "commit": commit})
    return commit, False
