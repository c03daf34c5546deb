"""The resource that gives each step the present settings, and holds the output's lock."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import dagster as dg

from assets.keys import group_name, step_name
from pipeline.digest import digest_of
from pipeline.errors import RobomillError, SettingsError
from pipeline.settings import Settings, load_settings
from pipeline.stages.project import Project
from pipeline.store.records import load, save

PROJECT = {"project"}


def _definitions_key(settings: Settings) -> str:
    """Digest the settings that shape the definitions. All others apply without a reload."""
    return digest_of(
        {name: source.embodiment for name, source in settings.sources.items()},
        {group: list(rules) for group, rules in settings.valid_datasets.items()},
        [settings.videos.enabled, bool(settings.frame_cache), list(settings.publish)],
        [settings.schedule, settings.sensor.interval_seconds, settings.cluster],
    )


def present_project(path: Path, loaded: Settings) -> Project:
    settings = load_settings(path)
    if _definitions_key(settings) != _definitions_key(loaded):
        raise SettingsError(
            f"{path} now calls for other assets or automation. Reload the definitions "
            "(Deployment, then Reload), or start `robomill ui` again."
        )
    return Project(settings)


@contextlib.contextmanager
def failing_plainly() -> Iterator[None]:
    """A user's mistake fails the step with its message, and is not retried."""
    try:
        yield
    except RobomillError as error:
        raise dg.Failure(str(error), {"exit_code": error.exit_code}, allow_retries=False) from None
    except OSError as error:
        message = f"{error}. The last good output is still in place."
        raise dg.Failure(message, {"exit_code": 1}) from error


def project_resource(path: Path, loaded: Settings) -> dg.ResourceDefinition:
    @dg.resource(description="The settings as they are now, and the lock on the output folder.")
    def project(context: dg.InitResourceContext) -> Iterator[Project]:
        with contextlib.ExitStack() as stack:
            with failing_plainly():
                present = present_project(path, loaded)
                present.require_apart(present.workspace.root)
                stack.enter_context(present.workspace.locked())
                stack.enter_context(_noting_the_run(present, context))
            yield present

    return project


@contextlib.contextmanager
def _noting_the_run(project: Project, context: dg.InitResourceContext) -> Iterator[None]:
    """A killed run leaves its note behind, and would show as running for ever."""
    run_id = context.run.run_id if context.run else None
    note = project.workspace.state / "running.json"
    if context.instance and (killed_id := load(note, str)) and killed_id != run_id:
        killed = context.instance.get_run_by_id(killed_id)
        if killed and not killed.is_finished:
            context.instance.report_run_failed(killed, "The run's process was killed.")
    save(note, run_id)
    try:
        yield
    finally:
        note.unlink(missing_ok=True)


def project_of(context: Any) -> Project:
    project: Project = context.resources.project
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
            required_resource_keys=PROJECT,
        )(body)

    return define
