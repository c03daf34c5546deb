"""Decide a mixture's draws, slots and width, from its setting and the training folders."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from pipeline.errors import SettingsError
from pipeline.findings import listed
from pipeline.mixtures.card import MixedEmbodiment, MixedSource, MixtureCard
from pipeline.mixtures.order import whole_shares
from pipeline.settings import Settings
from pipeline.sources.episode import ACTION, STATE
from pipeline.training.windows import window_counts
from pipeline.training.written import WrittenDataset
from pipeline.validation.layout import Layout

CAMERA_PREFIX = "observation.images."


def plan_mixture(
    settings: Settings, name: str, datasets: Mapping[str, WrittenDataset], keys: Mapping[str, str]
) -> MixtureCard:
    """`datasets` and `keys` are those of the training folders, by embodiment."""
    sources = _sources(settings, name, datasets)
    layouts = {source.embodiment: datasets[source.embodiment].layout for source in sources}
    slots = _slots(settings, name, layouts)
    embodiments = {
        key: MixedEmbodiment(
            keys[key], list(settings.rules_of(key)), {slot: by[key] for slot, by in slots.items()}
        )
        for key in layouts
    }
    size = _image_size(settings, name, layouts, slots)
    width = _width(settings, name, layouts)
    return MixtureCard(sources, embodiments, list(slots), size, width, settings.seed)


def _sources(
    settings: Settings, name: str, datasets: Mapping[str, WrittenDataset]
) -> list[MixedSource]:
    mixture, horizon = settings.mixtures[name], settings.windows.horizon
    sources, weights = [], []
    for source in mixture.chosen(settings.sources):
        embodiment = settings.sources[source].embodiment
        dataset = datasets[embodiment]
        counts = window_counts(dataset.lengths, horizon, *settings.windows.pads)
        # A source's episodes lie together.
        own = np.flatnonzero([episode.source == source for episode in dataset.episodes])
        if windows := int(counts[own].sum()):
            sources.append(MixedSource(source, embodiment, int(counts[: own[0]].sum()), windows, 0))
            by_frames = int(dataset.lengths[own].sum()) ** (
                1 if mixture.power is None else mixture.power
            )
            weights.append(mixture.weights[source] if mixture.weights else by_frames)
        elif source in mixture.named_sources:
            raise SettingsError(
                f"mixtures.{name}: {source} has no training window. Its episodes are all left "
                "out, in a validation group, or too short."
            )
    draws = whole_shares(weights, sum(source.windows for source in sources))
    return [replace(source, draws=count) for source, count in zip(sources, draws, strict=True)]


def _short(camera: str) -> str:
    return camera.removeprefix(CAMERA_PREFIX)


def _slots(
    settings: Settings, name: str, layouts: Mapping[str, Layout]
) -> dict[str, dict[str, str | None]]:
    """Return, by slot and embodiment, the first of the slot's cameras that the embodiment has."""
    colour = {
        key: {_short(camera): camera for camera, view in layout.cameras.items() if not view.depth}
        for key, layout in layouts.items()
    }
    known = list(dict.fromkeys(short for own in colour.values() for short in own))
    wanted = settings.mixtures[name].cameras
    slots = {}
    for slot, cameras in (
        {short: (short,) for short in known} if wanted is None else wanted
    ).items():
        slots[slot] = {
            key: next(filter(None, (own.get(_short(camera)) for camera in cameras)), None)
            for key, own in colour.items()
        }
        if not any(slots[slot].values()):
            raise SettingsError(
                f"mixtures.{name}.cameras.{slot}: nothing fills this slot, since no source has "
                f"{listed(cameras)} in colour. There are: {listed(known, 40)}."
            )
    return slots


def _image_size(
    settings: Settings,
    name: str,
    layouts: Mapping[str, Layout],
    slots: Mapping[str, Mapping[str, str | None]],
) -> tuple[int, int] | None:
    sizes = {
        layouts[key].cameras[camera].size
        for by in slots.values()
        for key, camera in by.items()
        if camera
    }
    given = settings.mixtures[name].image_size
    if not given and len(sizes) > 1:
        raise SettingsError(
            f"mixtures.{name}.image_size: the cameras have the sizes "
            f"{listed(map(list, sorted(sizes)))}. Choose one."
        )
    return given or next(iter(sizes), None)


def _width(settings: Settings, name: str, layouts: Mapping[str, Layout]) -> int:
    widest, key, embodiment = max(
        (math.prod(layout.columns[key].shape), key, embodiment)
        for embodiment, layout in layouts.items()
        for key in (ACTION, STATE)
        if key in layout.columns
    )
    width = settings.mixtures[name].width or widest
    if width < widest:
        raise SettingsError(
            f"mixtures.{name}.width: {width} is too small, since {key} of {embodiment} has "
            f"{widest} values."
        )
    return width
