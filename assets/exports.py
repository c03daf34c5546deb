"""The datasets in other trainers' formats."""

from collections.abc import Iterator
from typing import Any

import dagster as dg

from assets import keys
from assets.failures import failing_plainly
from assets.project import folder_result, project_asset, project_of
from pipeline.settings.exports import Format
from pipeline.stages.export import export


def export_asset(embodiment: str, format_: Format) -> dg.AssetsDefinition:
    @project_asset(dg.AssetKey(["exports", format_, embodiment]), [keys.SPLITS])
    def exported(context: dg.AssetExecutionContext) -> Iterator[Any]:
        """The training side and the validation groups in another trainer's format, read back."""
        project = project_of(context)
        with failing_plainly():
            built = export(project, embodiment, format_)
        yield folder_result(project.workspace.export(embodiment, format_), built)

    return exported
