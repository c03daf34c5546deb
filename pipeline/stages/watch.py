"""Decide, tick by tick, whether changed sources or settings call for a run."""

from dataclasses import dataclass, field, replace

from pipeline.digest import digest_of
from pipeline.errors import RobomillError
from pipeline.findings import Unreadable
from pipeline.stages.project import Project
from pipeline.stages.train import require_training
from pipeline.store.records import load


@dataclass(frozen=True)
class Watch:
    """What a sensor remembers between ticks."""

    seen: str = ""
    seen_since: float = 0.0
    launched: str = ""
    commits: dict[str, str] = field(default_factory=dict)


def tick(project: Project, before: Watch, now: float) -> tuple[Watch, str | None]:
    """Return the new memory, and why no run starts; None starts one."""
    settings = project.settings
    commits, marks, trouble = {}, [], ""
    for name, source in settings.sources.items():
        if source.hub is None:
            marks.append(project.locate(name).fingerprint)
            continue
        from pipeline.hub.download import latest_commit

        try:
            commits[name] = latest_commit(source, wait=False)
        except Unreadable as error:  # An outage is no change of the source.
            commits[name], trouble = before.commits.get(name, ""), f" {error}"
    state = digest_of(settings, marks, commits)
    watch = replace(before, seen=state, commits=commits)
    if state != before.seen:
        watch = replace(watch, seen_since=now)
    if state == watch.launched:
        return watch, f"Nothing changed.{trouble}"
    if now - watch.seen_since < settings.sensor.settle_seconds:
        return watch, f"Waiting until nothing has changed for {settings.sensor.settle_seconds:g} s."
    watch = replace(watch, launched=state)
    return watch, "The output is up to date." if _is_built(project, commits) else None


def _is_built(project: Project, commits: dict[str, str]) -> bool:
    built = (load(project.workspace.root / "manifest.json", dict) or {}).get("sources", {})
    if any(
        not commit or built.get(name, {}).get("commit") != commit
        for name, commit in commits.items()
    ):
        return False
    try:
        return bool(built) and all(
            require_training(project, e, None) for e in project.settings.embodiment_names
        )
    except RobomillError:
        return False
