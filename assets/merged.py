"""The merged datasets, and their publication."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from assets import keys
from assets.checks import data_check_results, data_checks
from assets.project import failing_plainly, project_asset, project_of
from pipeline.stages.merge import merge
from pipeline.stages.publish import publish


def merged_asset(embodiment: str, deps: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    key = keys.merged(embodiment)

    @project_asset(key, [keys.REPORT, *deps], data_checks(key, blocking=True))
    def merged(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """Merged LeRobot v3.0, read back and compared with its sources."""
        project = project_of(context)
        with failing_plainly():
            result = merge(project, embodiment)
        if result.findings:
            yield from data_check_results(result.findings)
            problem = f"merged/{embodiment} failed its own checks: {result.findings[0].problem}"
            raise dg.Failure(problem, {"exit_code": 1}, allow_retries=False)
        path = dg.MetadataValue.path(project.workspace.merged(embodiment))
        yield dg.MaterializeResult(
            metadata={"path": path, **result.summary, "up_to_date": result.was_current},
            data_version=dg.DataVersion(result.key),
            check_results=data_check_results(result.findings),
        )

    return merged


def publish_asset(embodiment: str) -> dg.AssetsDefinition:
    key = dg.AssetKey(["publish", embodiment])

    @project_asset(key, [keys.merged(embodiment)])
    def published(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The merged dataset on the Hugging Face Hub."""
        project = project_of(context)
        with failing_plainly():
            commit, was_current = publish(project, embodiment)
        repo = project.settings.publish[embodiment].repo
        yield dg.MaterializeResult(
            metadata={"repo": repo, "commit": commit, "up_to_date": was_current}
        )

    return published
