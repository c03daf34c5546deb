"""`robomill info`."""

import itertools
import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import h5py
import numpy as np

from robomill.api.direct import looking_at
from robomill.api.options import Options
from robomill.catalog.comparison import with_layouts
from robomill.catalog.episode import CatalogEpisode, place_of
from robomill.catalog.source import IngestedSource
from robomill.cli.direct import print_json
from robomill.core.columns import dtype_name, is_numeric, shape_and_type, to_numpy
from robomill.core.episode import ACTION, TASK, Episode
from robomill.core.errors import SettingsError
from robomill.core.findings import counted, errors_in, listed
from robomill.report.entries import Wording
from robomill.report.figures import SourceFigures, source_figures
from robomill.report.meanings import meaning_lines, meanings_of
from robomill.report.text import entry_lines, printable
from robomill.sources.hdf5.datasets import datasets_of, members, members_under
from robomill.sources.hdf5.robomimic import RobomimicRecording
from robomill.sources.recording import Recording
from robomill.sources.selection import select
from robomill.stages.project import Project

Structure = dict[str, Any]  # Of one episode, as `--json` prints it.


def info(
    path: Path | None,
    dataset: Path | None,
    filter_key: str | None,
    verbose: bool,
    as_json: bool,
    options: Options,
) -> int:
    if (path is None) == (dataset is None):
        raise click.UsageError("Give either PATH or --dataset PATH.")
    with looking_at(path or dataset or (), options) as project:
        return _describe(project, filter_key, verbose, as_json)


def _describe(project: Project, filter_key: str | None, verbose: bool, as_json: bool) -> int:
    catalog, _ = project.catalog_of(list(project.settings.sources))
    source = _filtered(catalog.considered(catalog.sources[0]), filter_key)
    readable = [episode for episode in source.episodes if episode.record.length]
    described = _read(readable if verbose else readable[:1])
    structures = [_structure(member, stored) for member, _, stored in described]
    figures = source_figures(source)
    if filter_key:
        bounds = list(_action_bounds(readable))
        low, high = min(bounds, default=None), max(bounds, default=None)
        figures = replace(figures, action_min=low, action_max=high)
    meanings = meanings_of(with_layouts(source))
    if as_json:
        listing = {key: list(map(vars, stretches)) for key, stretches in meanings.items()}
        print_json(vars(figures) | {"structure": structures, "meanings": listing})
    elif readable:
        with readable[0].part.shard.open() as recording:
            lines, stream = _general_lines(figures, structures), sys.stdout
            if isinstance(recording, RobomimicRecording) and len(source.recordings) == 1:
                stream = sys.stderr  # Scripts parse what LIBERO prints, so nothing is added to it.
                lines = _libero_lines(recording, figures, structures, filter_key, verbose)
            print(printable("\n".join(lines)), flush=True)
        if meanings:
            section = _section("What the Values Mean", *meaning_lines(meanings))
            print(printable("\n".join(section)), file=stream, flush=True)
    unknown_names = catalog.unknown_names[source.name].values()
    errors = errors_in([*source.findings, *catalog.findings, *unknown_names])
    codes = {finding.code for finding in errors} - ({"setting-needed"} if readable else set())
    if "action-out-of-range" in codes:
        span = f"[{figures.action_min}, {figures.action_max}]"
        allowed = listed(map(list, source.settings.action_range))
        print(f"Actions span {span}, outside the range {allowed}.", file=sys.stderr)
    # Quarantine changes nothing in what `info` says, and so is not offered.
    settings = project.settings.model_copy(update={"max_bad_share": 0})
    for line in entry_lines(Wording(settings, catalog, errors, True).entries()):
        print(printable(line), file=sys.stderr)
    return 2 if "setting-wrong" in codes else int(bool(codes))


def _filtered(source: IngestedSource, filter_key: str | None) -> IngestedSource:
    if filter_key is None or not any(episode.record.length for episode in source.episodes):
        return source
    chosen = [episode for episode in source.episodes if filter_key in episode.record.splits]
    if not chosen:
        known = listed(source_figures(source).splits)
        raise SettingsError(f"--filter_key: no episode is in '{filter_key}'. There are: {known}.")
    places = {episode.place for episode in chosen}
    findings = [f for f in source.findings if f.episode is None or place_of(f) in places]
    return replace(source, episodes=chosen, findings=findings)


def _read(
    episodes: Sequence[CatalogEpisode],
) -> Iterator[tuple[CatalogEpisode, Recording, Episode]]:
    for _, group in itertools.groupby(episodes, lambda episode: episode.recording):
        own = list(group)
        with own[0].part.shard.open() as recording:
            yield from ((e, recording, recording.read(e.record.position)) for e in own)


def _action_bounds(episodes: Sequence[CatalogEpisode]) -> Iterator[float]:
    for _, recording, stored in _read(episodes):
        rows = select(recording, stored).rows
        if ACTION in rows.column_names and is_numeric(rows[ACTION].type):
            actions = to_numpy(rows[ACTION])
            if (finite := actions[np.isfinite(actions)]).size:
                yield from (float(finite.min()), float(finite.max()))


def _structure(member: CatalogEpisode, stored: Episode) -> Structure:
    """Its keys are spelled as in the settings."""
    count = len(stored.rows)
    keys = {}
    for field in stored.rows.schema:
        shape, leaf = shape_and_type(field.type)
        if field.name != TASK:
            keys[field.name] = {"shape": [count, *shape], "type": dtype_name(leaf)}
    for key, camera in stored.cameras.items():
        kind = "depth" if camera.depth else "camera"
        keys[key] = {"shape": [count, *camera.size, 1 if camera.depth else 3], "type": kind}
    place = {"episode": member.number, "recording": member.recording}
    return place | {"frames": count, "keys": keys, "not_read": list(dict.fromkeys(stored.unread))}


def _totals(figures: SourceFigures) -> Iterator[str]:
    yield f"\ntotal transitions: {figures.frames}"
    yield f"total trajectories: {figures.episodes}"
    for name in ("mean", "std", "min", "max"):
        yield f"traj length {name}: {getattr(figures, f'length_{name}')}"
    yield f"action min: {figures.action_min}"
    yield f"action max: {figures.action_max}"


def _section(title: str, *lines: str) -> list[str]:
    return ["", f"==== {title} ====", *lines]


def _general_lines(figures: SourceFigures, structures: Sequence[Structure]) -> Iterator[str]:
    yield f"format: {figures.format}"
    yield f"fps: {figures.fps:g}" if figures.fps else "fps: not stored"
    yield from _totals(figures)
    tasks = [f"{counted(n, 'episode')}: {task or '(blank)'}" for task, n in figures.tasks.items()]
    yield from _section("Tasks", *tasks)
    splits = [f"split {name} with {counted(n, 'episode')}" for name, n in figures.splits.items()]
    yield from _section("Splits", *splits or ["no splits"])
    yield from _section("Env Meta", json.dumps(figures.environment, indent=4))
    yield from _section("Dataset Structure")
    for own in structures:
        yield f"episode {own['episode']} of {own['recording']} with {own['frames']} transitions"
        for key, about in own["keys"].items():
            yield f"    key: {key} with shape {tuple(about['shape'])}, {about['type']}"
        for key in own["not_read"]:
            if not any(read.startswith(f"{key}/") for read in own["keys"]):
                yield f"    not read: {key}"


def _libero_lines(
    recording: RobomimicRecording,
    figures: SourceFigures,
    structures: Sequence[Structure],
    filter_key: str | None,
    verbose: bool,
) -> Iterator[str]:
    """Line for line what LIBERO's get_dataset_info.py prints, since scripts parse that."""
    if filter_key:
        yield f"NOTE: using filter key {filter_key}"
    yield from _totals(figures)
    yield f"language instruction: {recording.instruction or 'none stored'}"
    masks = {} if filter_key else recording.masks
    sizes = [f"filter key {name} with {len(demos)} demos" for name, demos in masks.items()]
    yield from _section("Filter Keys", *sizes or ["no filter keys"])
    if verbose:
        yield from _section("Filter Key Contents") if masks else [""]
        for name, demos in masks.items():
            yield f"filter_key {name} with {len(demos)} demos: {sorted(demos)}"
    yield from _section("Env Meta", json.dumps(recording.metadata, indent=4))
    yield from _section("Dataset Structure")
    follow_links = recording.source.follow_links
    for own in structures:
        name = recording.demos[recording.numbers.index(own["episode"])]
        yield f"episode {name} with {own['frames']} transitions"
        for key, member in members(recording.data[name], follow_links):
            if isinstance(member, h5py.Group):
                yield f"    key: {key}"
                for inner, dataset in datasets_of(members_under(member, follow_links)).items():
                    yield f"        observation key {inner} with shape {dataset.shape}"
            else:
                yield f"    key: {key} with shape {member.shape}"
    yield ""
