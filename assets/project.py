"""What all of robomill's assets share."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from assets.keys import group_name, step_name
from assets.resources import LOCK, PROJECT
from pipeline.stages.merge import Built
from pipeline.stages.project import Project

RESOURCES = {PROJECT, LOCK}


def project_of(context: Any) -> Project:
    project: Project = getattr(context.resources, PROJECT)
    return project


def project_asset(
    key: dg.AssetKey,
    deps: Sequence[dg.AssetKey],
    checks: Sequence[dg.AssetCheckSpec] = (),
) -> Callable[[Callable[..., Any]], dg.AssetsDefinition]:
    """An asset that has the project, and whose docstring describes it in the UI."""

    def define(body: Callable[..., Any]) -> dg.AssetsDefinition:
        return dg.multi_asset(
            name=step_name(key),
            specs=[
                dg.AssetSpec(key, deps=deps, group_name=group_name(key), description=body.__doc__)
            ],
            check_specs=checks,
            required_resource_keys=RESOURCES,
        )(body)

    return define


def folder_result(path: Path, built: Built[Any], **more: Any) -> dg.MaterializeResult[Any]:
    figures = {name: value for name, value in vars(built.summary).items() if value is not None}
    figures.pop("outcomes", None)  # They are shown as checks.
    return dg.MaterializeResult(
        metadata={"path": dg.MetadataValue.path(path), **figures, "up_to_date": built.was_current},
        data_version=dg.DataVersion(built.key),
        **more,
    )
