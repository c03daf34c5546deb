"""Assemble the definitions that a settings file calls for."""

from pathlib import Path

import dagster as dg

from assets import cluster
from assets.automation import change_sensor, cron_schedule
from assets.merged import merged_asset, publish_asset
from assets.project import project_resource
from assets.training import (
    frames_asset,
    manifest_asset,
    splits_asset,
    training_assets,
    videos_asset,
)
from assets.validation import report_asset, source_asset
from pipeline.settings import Settings, load_settings

JOB = "robomill"


def _assets(settings: Settings) -> list[dg.AssetsDefinition]:
    assets = [report_asset(settings), splits_asset(settings)]
    for name in settings.sources:
        ahead = [cluster.scans_asset(name)] if settings.cluster else []
        assets += [*ahead, source_asset(name, [asset.key for asset in ahead])]
    outputs = []
    for name in settings.embodiment_names:
        ahead = [cluster.encodes_asset(name)] if settings.cluster else []
        assets += [*ahead, merged_asset(name, [asset.key for asset in ahead])]
        outputs.append(training_assets(settings, name))
        if settings.videos.enabled:
            outputs += [videos_asset(name, group) for group in settings.rules_of(name)]
        if settings.frame_cache:
            outputs.append(frames_asset(name))
    upstream = {dep for asset in outputs for deps in asset.asset_deps.values() for dep in deps}
    ends = [key for asset in outputs for key in sorted(asset.keys) if key not in upstream]
    return [*assets, *outputs, manifest_asset(ends), *map(publish_asset, settings.publish)]


def build_definitions(path: Path) -> dg.Definitions:
    settings = load_settings(path)
    job = dg.define_asset_job(JOB, description="Check, merge and prepare everything.")
    return dg.Definitions(
        assets=dg.with_resources(_assets(settings), {"project": project_resource(path, settings)}),
        jobs=[job],
        sensors=[change_sensor(path, settings, job)],
        schedules=[cron_schedule(settings.schedule, job)] if settings.schedule else [],
        # A process per step costs seconds each; the steps spread their own work over the cores.
        executor=cluster.celery(settings.cluster) if settings.cluster else dg.in_process_executor,
    )


def build_job(path: str) -> dg.JobDefinition:
    return build_definitions(Path(path)).resolve_job_def(JOB)
