"""The merged datasets, and their publication."""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from assets import keys
from assets.checks import data_check_results, data_checks
from assets.project import PROJECT, failing_plainly, project_of
from pipeline.stages.merge import merge
from pipeline.stages.publish import publish


def merged_asset(embodiment: str, deps: Sequence[dg.AssetKey]) -> dg.AssetsDefinition:
    key = keys.merged(embodiment)
    description = "All sound episodes as one LeRobot v3.0 dataset, read back and compared."

    @dg.multi_asset(
        name=keys.step_name(key),
        specs=[
            dg.AssetSpec(
                key, deps=[keys.REPORT, *deps], group_name="merged", description=description
            )
        ],
        check_specs=data_checks(key, blocking=True),
        required_resource_keys=PROJECT,
    )
    def merged(context: dg.AssetExecutionContext) -> Iterator[Any]:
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
    description = "The merged dataset on the Hugging Face Hub."

    @dg.multi_asset(
        name=keys.step_name(key),
        specs=[
            dg.AssetSpec(
                key, deps=[keys.merged(embodiment)], group_name="merged", description=description
            )
        ],
        required_resource_keys=PROJECT,
    )
    def published(context: dg.AssetExecutionContext) -> Iterator[Any]:
        project = project_of(context)
        with failing_plainly():
            commit, was_current = publish(project, embodiment)
        repo = project.settings.publish[embodiment].repo
        yield dg.MaterializeResult(
            metadata={"repo": repo, "commit": commit, "up_to_date": was_current}
        )

    return published
