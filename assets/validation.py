"""The source assets, the catalog and the validation report."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from assets import keys
from assets.checks import data_check_results, data_checks, findings_table
from assets.failures import failing_plainly
from assets.project import project_asset, project_of
from pipeline.catalog.verdict import not_checked
from pipeline.report.figures import source_figures
from pipeline.report.occasion import project_occasion
from pipeline.report.page import lengths_plots
from pipeline.settings import Settings
from pipeline.stages.validate import validate, write_catalog

_MOST_TASKS = 50


def source_asset(
    name: str, deps: Sequence[dg.AssetKey], checks: Sequence[str]
) -> dg.AssetsDefinition:
    key = keys.source(name)

    # Its checks do not block: a failure must still reach the report.
    @project_asset(key, deps, data_checks(key, blocking=False, own_checks=checks))
    def source(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Recordings, read and checked."""
        project = project_of(context)
        with failing_plainly():
            (ingested,) = project.sources([name], refresh=not deps, retry=True)
        findings = [*ingested.unknown_names.values(), *ingested.findings]
        figures = dict(vars(source_figures(ingested)))
        figures["tasks"] = dict(list(figures["tasks"].items())[:_MOST_TASKS])
        if plots := list(lengths_plots(ingested)):
            figures["plots"] = dg.MetadataValue.md("\n\n".join(plot.markdown() for plot in plots))
        figures |= {
            "commit": ingested.files.commit,
            "notes": ingested.notes[:100],
            "up_to_date": ingested.was_current,
        }
        yield dg.MaterializeResult(
            metadata=findings_table(findings)
            | {k: v for k, v in figures.items() if v not in (None, {}, [])},
            data_version=dg.DataVersion(ingested.fingerprint),
            check_results=data_check_results(
                findings, list(not_checked(ingested, project.settings.deep)), checks
            ),
        )

    return source


def catalog_asset(settings: Settings) -> dg.AssetsDefinition:
    @project_asset(keys.CATALOG, list(map(keys.source, settings.sources)))
    def catalog(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """One row for every episode seen, kept or not."""
        project = project_of(context)
        with failing_plainly():
            table, was_current = write_catalog(project)
        yield dg.MaterializeResult(
            metadata={
                "path": dg.MetadataValue.path(project.workspace.catalog),
                "episodes": len(table),
                **Counter(table["status"].to_pylist()),
                "up_to_date": was_current,
            }
        )

    return catalog


def report_asset(settings: Settings, path: Path) -> dg.AssetsDefinition:
    claim = "No error is left, or only errors in episodes that quarantine leaves out."
    passed = dg.AssetCheckSpec("passed", asset=keys.REPORT, description=claim, blocking=True)

    @project_asset(keys.REPORT, [*map(keys.source, settings.sources), keys.CATALOG], [passed])
    def report(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The verdict on all sources. Nothing below runs unless it passes."""
        project = project_of(context)
        with failing_plainly():
            verdict = validate(project, project_occasion(path, project.workspace.root))
        outcome = findings_table(verdict.blocking) | {"exit_code": verdict.exit_code}
        yield dg.MaterializeResult(
            metadata={
                "passed": verdict.passed,
                "page": dg.MetadataValue.path(project.report / "index.html"),
                "quarantined": len(
                    {(f.source, f.recording, f.episode) for f in verdict.quarantined}
                ),
                **findings_table(verdict.findings),
            },
            check_results=[dg.AssetCheckResult(passed=verdict.passed, metadata=outcome)],
        )

    return report
