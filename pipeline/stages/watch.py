"""Decide, tick by tick, whether changed sources or settings call for a run."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

from pipeline.digest import digest_of
from pipeline.errors import RobomillError
from pipeline.findings import Unreadable
from pipeline.remote.address import is_address
from pipeline.remote.fetch import LocalCopy
from pipeline.remote.listing import ask_buckets
from pipeline.settings import Source
from pipeline.sides import TRAIN
from pipeline.stages.project import Project
from pipeline.stages.train import require_training
from pipeline.store.records import load

# For all Hub sources together. Dagster gives up on a tick after a minute.
HUB_SECONDS = 10.0


@dataclass(frozen=True)
class Watch:
    """What a sensor remembers between ticks."""

    seen: str = ""
    seen_since: float = 0.0
    launched: str = ""
    # Of a source in a bucket, the fingerprint of its listing.
    commits: dict[str, str] = field(default_factory=dict)


def tick(project: Project, before: Watch, now: float) -> tuple[Watch, str | None]:
    """Return the new memory, and why no run starts; None starts one."""
    settings = project.settings
    on_hub = {name: source for name, source in settings.sources.items() if source.hub}
    in_buckets = {name: str(s.path) for name, s in settings.sources.items() if is_address(s.path)}
    remote = [*on_hub, *in_buckets]
    marks = [project.locate(name).fingerprint for name in settings.sources if name not in remote]
    answers, trouble = _ask_hub(on_hub) if on_hub else ({}, "")
    listings, refusals = ask_buckets(in_buckets)
    answers, trouble = answers | listings, trouble + refusals
    # An outage is no change of the source.
    commits = {name: answers.get(name) or before.commits.get(name, "") for name in remote}
    state = digest_of(settings, marks, commits, project.edit_effects, *project.code_keys)
    watch = replace(before, seen=state, commits=commits)
    if state != before.seen:
        watch = replace(watch, seen_since=now)
    if state == watch.launched:
        return watch, f"Nothing changed.{trouble}"
    if now - watch.seen_since < settings.sensor.settle_seconds:
        return watch, f"Waiting until nothing has changed for {settings.sensor.settle_seconds:g} s."
    watch = replace(watch, launched=state)
    return watch, "The output is up to date." if _is_built(project, commits) else None


def _ask_hub(sources: Mapping[str, Source]) -> tuple[dict[str, str], str]:
    """Return the latest commits that are told in time, and what kept the others."""
    from pipeline.hub.download import latest_commit

    pool = ThreadPoolExecutor(len(sources))
    asked = {
        name: pool.submit(latest_commit, source, wait=False, seconds=2 * HUB_SECONDS)
        for name, source in sources.items()
    }
    answered = wait(asked.values(), HUB_SECONDS).done
    pool.shutdown(wait=False)  # A late request ends by its own timeout.
    commits, trouble = {}, ""
    for name, answer in asked.items():
        if answer not in answered:
            trouble += f" The Hub gave no answer for {name} within {HUB_SECONDS:g} s."
            continue
        try:
            commits[name] = answer.result()
        except Unreadable as error:
            trouble += f" {error}"
    return commits, trouble


def _is_fetched(project: Project, name: str, commit: str, built_commit: str | None) -> bool:
    source = project.settings.sources[name]
    if source.hub is None:
        whole = LocalCopy(project.workspace, name, source).whole()
        return whole is not None and whole.listed == commit
    from pipeline.hub.download import whole_download

    return commit == built_commit and whole_download(source.hub, commit) is not None


def _is_built(project: Project, commits: dict[str, str]) -> bool:
    built = (load(project.workspace.root / "manifest.json", dict) or {}).get("sources", {})
    # Looking at the output would fetch what the cache has lost, and that is a run's work.
    if not all(
        commit and _is_fetched(project, name, commit, built.get(name, {}).get("commit"))
        for name, commit in commits.items()
    ):
        return False
    try:
        return bool(built) and all(
            require_training(project, e, TRAIN) for e in project.settings.embodiment_names
        )
    except RobomillError:
        return False
