"""The steps of a run, in order, with what each needs. The Dagster assets are built from them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from robomill.core.errors import GateClosed, RobomillError
from robomill.core.settings import Settings
from robomill.core.settings.exports import Format
from robomill.core.sides import TRAIN, Side
from robomill.report.text import stop_reason
from robomill.report.write import PAGE
from robomill.stages import (
    export,
    finish,
    merge,
    mix,
    publish,
    retries,
    split,
    train,
    validate,
    videos,
    watch,
)
from robomill.stages.merge import Built
from robomill.stages.project import Project
from robomill.stages.summary import note_built, paths_to_train_on
from robomill.store.workspace import Workspace
from robomill.training.checks import Outcome

Key = tuple[str, ...]

CATALOG, REPORT, SPLITS, MANIFEST = ("catalog",), ("validation_report",), ("splits",), ("manifest",)
_UNFETCHED = "source-unavailable"
_FOR_LACK_OF_A_SOURCE = {_UNFETCHED, "edit-unmatched", "too-many-bad"}


class Made(NamedTuple):
    """An asset that is now up to date."""

    key: Key
    built: Built[Any]
    path: Path | None = None


@dataclass(frozen=True)
class Asset:
    key: Key
    needs: Sequence[Key]
    about: str


@dataclass(frozen=True)
class Step:
    """It may also make assets that the settings do not name, and raise after it has made some."""

    assets: Sequence[Asset]
    recipe: object  # The settings that it depends on, besides those of the steps that it needs.
    run: Callable[[Project], Iterator[Made | Outcome]]


def steps_of(settings: Settings) -> list[Step]:
    embodiments = settings.embodiment_names
    steps = [*map(partial(_source, settings), settings.sources), *_judging(settings)]
    steps += [_merged(settings, name) for name in embodiments]
    steps.append(_splits(settings))
    outputs = [step for name in embodiments for step in _outputs(settings, name)]
    outputs += [_mixture(settings, name) for name in settings.mixtures]
    assets = [asset for step in outputs for asset in step.assets]
    needed = {key for asset in assets for key in asset.needs}
    steps += [*outputs, _manifest(settings, [a.key for a in assets if a.key not in needed])]
    steps += [_mirror(settings)] if settings.mirror else []
    return steps + [_published(settings, name) for name in settings.publish]


def training_key(embodiment: str, side: Side) -> Key:
    return ("training", *side.parts, embodiment)


def _step(
    asset: Asset,
    recipe: object,
    build: Callable[[Project], Built[Any]],
    place: Callable[[Workspace], Path] | None = None,
) -> Step:
    def run(project: Project) -> Iterator[Made]:
        yield Made(asset.key, build(project), place(project.workspace) if place else None)

    return Step([asset], recipe, run)


def _source(settings: Settings, name: str) -> Step:
    source = settings.sources[name]
    embodiment = settings.embodiments.get(source.embodiment)
    recipe = (
        source,
        source.states_its_range,
        embodiment,
        settings.video,
        settings.deep,
        settings.checks,
        settings.severity,
        settings.curate,
    )
    asset = Asset(("source", name), [], "Recordings, read and checked.")
    return _step(asset, recipe, lambda project: validate.read_source(project, name))


def _rules_of_splits(settings: Settings) -> object:
    s = settings
    return s.valid_datasets, s.hold_out_source_splits, s.seed, s.link_overlaps


def _judging(settings: Settings) -> Iterator[Step]:
    s, sources = settings, [("source", name) for name in settings.sources]
    rules = validate.rules_of_verdict(settings)
    catalog = Asset(CATALOG, sources, "One row for every episode seen, kept or not.")
    yield _step(catalog, (rules, _rules_of_splits(s)), validate.write_catalog, lambda w: w.catalog)

    def judge(project: Project) -> Iterator[Made]:
        # Launched alone, the report must not leave an older catalog beside it.
        state, table = watch.local_state(project.inputs), validate.write_catalog(project)
        if not table.was_current:
            yield Made(CATALOG, table, project.workspace.catalog)
        judged = validate.write_verdict(project)
        yield Made(REPORT, judged, project.report / PAGE)
        if not judged.summary.passed:
            watch.note_attempt(project.inputs, state, project.run_id)
            codes = {finding.code for finding in project.verdict().blocking}
            if _UNFETCHED in codes and codes <= _FOR_LACK_OF_A_SOURCE:
                retries.note_failed_transfer(project.workspace, project.run_id)
            raise GateClosed(f"{stop_reason(judged.summary)}\nSee {project.report / PAGE}.")

    about = "The verdict on all sources. Nothing below runs unless it passes."
    yield Step([Asset(REPORT, [*sources, CATALOG], about)], rules, judge)


def _merged(settings: Settings, name: str) -> Step:
    about = "Merged LeRobot v3.0, read back and compared with its sources."
    asset = Asset(("merged", name), [REPORT], about)
    return _step(
        asset, settings.merge, partial(merge.merge, embodiment=name), lambda w: w.merged(name)
    )


def _splits(settings: Settings) -> Step:
    merged = [("merged", name) for name in settings.embodiment_names]
    about = "Which episodes train, and which belong to each validation group."
    return _step(Asset(SPLITS, merged, about), _rules_of_splits(settings), split.make_splits)


def _outputs(settings: Settings, name: str) -> Iterator[Step]:
    yield _training(settings, name)
    for group in settings.rules_of(name) if settings.videos.enabled else ():
        needs = [training_key(name, Side(group))]
        asset = Asset(("videos", group, name), needs, f"Videos of the group {group}.")
        yield Step([asset], settings.videos, partial(_videos, embodiment=name, group=group))
    if settings.frame_cache:
        about = "Frame cache: every frame, decoded at training size, for WindowDataset to map."
        asset, build = Asset(("frames", name), [("merged", name)], about), train.make_frame_cache
        yield _step(
            asset, settings.frame_cache, partial(build, embodiment=name), lambda w: w.frames(name)
        )
    yield from (_export(settings, name, format_) for format_ in settings.exports.get(name, ()))


def _videos(project: Project, embodiment: str, group: str) -> Iterator[Made]:
    built = videos.make_videos(project, embodiment, group)
    yield Made(("videos", group, embodiment), built, project.workspace.videos(embodiment, group))


def _training(settings: Settings, name: str) -> Step:
    """One step, because the stats and the folders that carry them must change together."""
    stats, sides = ("norm_stats", name), settings.sides_of(name)
    assets = [Asset(stats, [SPLITS], "Norm stats of the training episodes.")]
    for side in sides:
        about = f"Validation group {side.name}" if side.is_validation else "Training split"
        assets.append(Asset(training_key(name, side), [stats], f"{about}, with windows."))

    def run(project: Project) -> Iterator[Made | Outcome]:
        trained, workspace = train.make_training(project, name), project.workspace
        built: Built[Any] = Built(trained.key, trained.stats, trained.was_current)
        if failed := [outcome for outcome in trained.stats.outcomes if not outcome.passed]:
            yield from trained.stats.outcomes
            raise RobomillError(f"{failed[0].check}: {failed[0].detail}")
        yield Made(stats, built, workspace.stats(name))
        for side, summary in trained.folders.items():
            folder = workspace.training(name, side)
            yield Made(training_key(name, side), replace(built, summary=summary), folder)
        yield from trained.stats.outcomes
        # The data brought these groups, so no step of their own makes their videos.
        for side in trained.folders.keys() - set(sides) if project.settings.videos.enabled else ():
            yield from _videos(project, name, side.name)

    return Step(assets, (settings.normalization, settings.windows, settings.frame_cache), run)


def _export(settings: Settings, name: str, format_: Format) -> Step:
    about = f"Export as {format_}: the training split and the validation groups."
    return _step(
        Asset(("exports", format_, name), [SPLITS], about),
        settings.exports[name][format_],
        lambda project: export.export(project, name, format_),
        lambda workspace: workspace.export(name, format_),
    )


def _mixture(settings: Settings, name: str) -> Step:
    needs = [
        training_key(e, s) for e in settings.embodiments_in(name) for s in settings.sides_of(e)
    ]
    about = "Windows drawn from several sources by weight, for MixtureDataset."
    return _step(
        Asset(("mixtures", name), needs, about),
        (settings.mixtures[name], settings.seed),
        partial(mix.make_mixture, name=name),
        lambda workspace: workspace.mixture(name),
    )


def _manifest(settings: Settings, needs: Sequence[Key]) -> Step:
    def build(project: Project) -> Built[list[Path]]:
        state = watch.local_state(project.inputs)
        version, was_current = finish.finish(project)
        note_built(project, state, version)
        return Built(version, paths_to_train_on(project.inputs, version), was_current)

    about = "What the output was built from. It is kept as the newest version."
    return _step(Asset(MANIFEST, needs, about), settings.keep_versions, build, lambda w: w.manifest)


def _mirror(settings: Settings) -> Step:
    def build(project: Project) -> Built[Any]:
        version, sent = publish.mirror(project)
        return Built(version, sent, sent.up_to_date)

    about = "The newest version in object storage, with latest.json pointing at it."
    return _step(Asset(("mirror",), [MANIFEST], about), settings.mirror, build)


def _published(settings: Settings, name: str) -> Step:
    def build(project: Project) -> Built[Any]:
        commit, was_current = publish.publish(project, name)
        return Built(commit, project.settings.publish[name], was_current)

    asset = Asset(
        ("publish", name), [training_key(name, TRAIN)], "The dataset on the Hugging Face Hub."
    )
    return _step(asset, settings.publish[name], build)
