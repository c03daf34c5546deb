"""The sensor and the schedule."""

import json
import time
import uuid
from dataclasses import asdict
from typing import Any

import dagster as dg

from assets.resources import ProjectResource
from pipeline.errors import RobomillError, SettingsError
from pipeline.settings.schema import Schedule, Settings
from pipeline.stages.watch import Watch, tick


def change_sensor(resource: ProjectResource, loaded: Settings, job: Any) -> dg.SensorDefinition:
    @dg.sensor(
        name="sources_changed",
        job=job,
        minimum_interval_seconds=loaded.sensor.interval_seconds,
        default_status=dg.DefaultSensorStatus.RUNNING,
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.RunRequest | dg.SkipReason:
        """Starts one run once changed recordings or settings have settled."""
        try:
            project = resource.open()
            if not project.settings.sensor.enabled:
                return dg.SkipReason("The settings turn the sensor off.")
            watch, reason = tick(project, Watch(**json.loads(context.cursor or "{}")), time.time())
        except RobomillError as error:
            return dg.SkipReason(str(error))
        context.update_cursor(json.dumps(asdict(watch)))
        # A key of its own: sources that return to an earlier state need a run too.
        return dg.SkipReason(reason) if reason else dg.RunRequest(run_key=uuid.uuid4().hex)

    return sensor


def cron_schedule(schedule: Schedule, job: Any) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            name="on_schedule",
            job=job,
            cron_schedule=schedule.cron,
            execution_timezone=schedule.timezone,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise SettingsError(
            f"schedule: '{schedule.cron}' is no cron line. Write five fields, as in \"0 2 * * *\"."
        ) from None
