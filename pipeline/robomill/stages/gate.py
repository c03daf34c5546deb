"""The gate. Dagster's blocking checks hold only within one run; this holds always."""

from pathlib import Path

from robomill.catalog.selection import Selection
from robomill.catalog.verdict import Verdict
from robomill.core.digest import digest_of
from robomill.core.errors import GateClosed, SourceChanged
from robomill.report.text import stop_reason
from robomill.report.write import has_report, read_report
from robomill.stages.project import Project
from robomill.stages.saved import SavedVerdict, verdict_file
from robomill.store.records import load
from robomill.store.stamps import current_stamp
from robomill.writers.labels import merged_key

_CHANGED = (
    "The sources, the settings, the edits or robomill changed after the last check. "
    "Materialize validation_report again."
)


def merge_keys(verdict: Verdict) -> dict[str, str]:
    return {name: merged_key(verdict, name) for name in verdict.selections}


def current_verdict(project: Project) -> SavedVerdict | None:
    """Return the recorded verdict, if it is about the present sources and settings."""
    saved = load(verdict_file(project.workspace), SavedVerdict)
    present = map(project.inputs.locate, project.settings.sources)
    return saved if saved and saved.inputs == project.inputs.key(present) else None


def require_verdict(project: Project) -> SavedVerdict:
    if not verdict_file(project.workspace).exists():
        raise GateClosed("The sources have not been checked. Materialize validation_report first.")
    saved = current_verdict(project)
    if saved is None:
        raise GateClosed(_CHANGED)
    if not saved.passed:
        causes = stop_reason(read_report(project.report)) if has_report(project.report) else ""
        raise GateClosed(f"The sources failed their checks.\n{causes}".strip())
    return saved


def require_unchanged(project: Project) -> None:
    """The last step before new output takes its place."""
    with project.inputs.looking_once():
        if current_verdict(project) is None:
            raise SourceChanged("A source changed while its output was written. Run again.")


def passed_verdict(project: Project) -> Verdict:
    """Return the recorded verdict with its episodes, which are gathered again if need be."""
    saved, verdict = require_verdict(project), project.verdict()
    # The splits also rest on the history, which the key of the inputs does not cover.
    is_split_alike = saved.split_key is None or saved.split_key == digest_of(verdict.splits_if_any)
    if merge_keys(verdict) != saved.merge_keys or not is_split_alike:
        raise GateClosed(_CHANGED)
    return verdict


def passed_selection(project: Project, embodiment: str) -> Selection:
    return passed_verdict(project).selections[embodiment]


def require_merged(project: Project, embodiment: str) -> str:
    """Return the key of the merged dataset, which is stamped only once it passed its checks."""
    key = require_verdict(project).merge_keys[embodiment]
    return require_current(project, project.workspace.merged(embodiment), key)


def require_current(project: Project, folder: Path, key: str) -> str:
    if current_stamp(folder, key) is None:
        place = project.workspace.place_of(folder)
        raise GateClosed(f"{place} is missing, out of date or was edited. Materialize it first.")
    return key
