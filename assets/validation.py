"""The source assets and the validation report."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from assets import keys
from assets.checks import data_check_results, data_checks, findings_table
from assets.project import failing_plainly, project_asset, project_of
from pipeline.report.figures import source_figures
from pipeline.report.page import source_plots
from pipeline.settings import Settings
from pipeline.stages.validate import validate
from pipeline.validation.verdict import not_checked

_MOST_TASKS = 50


def source_asset(name: str, deps: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    key = keys.source(name)

    # Its checks do not block: a failure must still reach the report.
    @project_asset(key, deps, data_checks(key, blocking=False))
    def source(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Recordings, read and checked."""
        project = project_of(context)
        with failing_plainly():
            scan = project.scan(name, refresh=not deps)
        figures = source_figures(scan)
        figures["tasks"] = dict(list(figures["tasks"].items())[:_MOST_TASKS])
        if plots := source_plots(scan):
            figures["plots"] = dg.MetadataValue.md("\n\n".join(plot.markdown() for plot in plots))
        figures |= {
            "commit": scan.located.commit,
            "notes": scan.notes[:100],
            "up_to_date": scan.was_cached,
        }
        yield dg.MaterializeResult(
            metadata=findings_table(scan.findings)
            | {k: v for k, v in figures.items() if v not in (None, {}, [])},
            data_version=dg.DataVersion(scan.located.fingerprint),
            check_results=data_check_results(
                scan.findings, list(not_checked(scan, project.settings.deep))
            ),
        )

    return source


def report_asset(settings: Settings) -> dg.AssetsDefinition:
    claim = "No error is left, or only errors in episodes that quarantine leaves out."
    passed = dg.AssetCheckSpec("passed", asset=keys.REPORT, description=claim, blocking=True)

    @project_asset(keys.REPORT, list(map(keys.source, settings.sources)), [passed])
    def report(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The verdict on all sources. Nothing below runs unless it passes."""
        project = project_of(context)
        with failing_plainly():
            verdict = validate(project)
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
