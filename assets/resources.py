"""The two resources of every step: the present settings, and the lock on the output."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import dagster as dg

from assets.failures import failing_plainly
from pipeline.digest import digest_of
from pipeline.errors import SettingsError
from pipeline.settings import Settings
from pipeline.stages.finish import keep_released_output
from pipeline.stages.opening import open_project
from pipeline.stages.project import Project
from pipeline.store.records import load, save

PROJECT, LOCK = "robomill_project", "robomill_lock"


def graph_key(settings: Settings) -> str:
    """Digest the settings that shape the definitions. All others apply without a reload."""
    return digest_of(
        {name: source.embodiment for name, source in settings.sources.items()},
        {group: list(rules) for group, rules in settings.valid_datasets.items()},
        {name: list(formats) for name, formats in settings.exports.items()},
        {name: settings.embodiments_in(name) for name in settings.mixtures},
        [settings.videos.enabled, bool(settings.frame_cache), list(settings.publish)],
        [settings.schedule, settings.sensor.interval_seconds, settings.cluster],
        settings.checks,
        bool(settings.mirror),
    )


class ProjectResource(dg.ConfigurableResource[Project]):
    """The project as its settings file now describes it."""

    settings_file: str
    loaded_graph: str

    def open(self) -> Project:
        project = open_project(Path(self.settings_file))
        if graph_key(project.settings) != self.loaded_graph:
            raise SettingsError(
                f"{self.settings_file} now calls for other assets or automation. Reload the "
                "definitions (Deployment, then Reload), or start `robomill ui` again."
            )
        return project

    def create_resource(self, context: dg.InitResourceContext) -> Project:
        with failing_plainly():
            return self.open()


class OutputLock(dg.ConfigurableResource[None]):
    """Keeps other runs out of the output folder while this one works in it."""

    project: dg.ResourceDependency[Project]

    @contextlib.contextmanager
    def yield_for_execution(self, context: dg.InitResourceContext) -> Iterator[None]:
        workspace = self.project.workspace
        with contextlib.ExitStack() as stack:
            with failing_plainly():
                self.project.require_apart(workspace.root)
                stack.enter_context(workspace.locked())
                stack.enter_context(_noting_the_holder(workspace.state / "running.json", context))
                keep_released_output(workspace)
            yield


@contextlib.contextmanager
def _noting_the_holder(note: Path, context: dg.InitResourceContext) -> Iterator[None]:
    """A killed run leaves its note behind, and would show as running for ever."""
    run_id = context.run.run_id if context.run else None
    if context.instance and (killed_id := load(note, str)) and killed_id != run_id:
        killed = context.instance.get_run_by_id(killed_id)
        if killed and not killed.is_finished:
            context.instance.report_run_failed(killed, "The run's process was killed.")
    save(note, run_id)
    try:
        yield
    finally:
        note.unlink(missing_ok=True)
