"""Checks that compare the episodes and sources of one embodiment with each other."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from robomill.catalog.annotations import annotation_faults
from robomill.catalog.episode import CatalogEpisode, recording_label
from robomill.catalog.source import IngestedSource
from robomill.checks.layout import Difference, Holders, differences
from robomill.core.episode import ACTION, STATE
from robomill.core.findings import ACTION_BOUNDS, KINDS, TIMESTAMPS, Finding, errors_in, listed
from robomill.core.fixes import Fix, SetOption, fix
from robomill.core.layout import Layout, layout_of
from robomill.core.settings.schema import Ranges
from robomill.ingest.conform import conform, resampled
from robomill.ingest.episode import transformed_episode
from robomill.ingest.image_steps import ImageSteps
from robomill.sources.faults import as_findings
from robomill.sources.selection import recorded_name
from robomill.stats.moments import Moments

_GROSS_FACTOR = 20
_Kind = tuple[Layout, list[CatalogEpisode]]


def layout_faults(episodes: Sequence[CatalogEpisode]) -> Iterator[Finding]:
    """An episode unlike its recording is damaged; a recording unlike the first is a mismatch."""
    groups = _kinds_by_recording(episodes)
    holders: dict[str, dict[str, str]] = {}
    for layout, (first, *_) in itertools.chain.from_iterable(groups):
        keys, source = (*layout.columns, *layout.cameras), first.part.shard.recipe.source
        holders.setdefault(first.source, {}).update({k: recorded_name(source, k) for k in keys})
    references: list[tuple[Layout, CatalogEpisode]] = []
    for kinds in itertools.chain.from_iterable(map(_with_a_majority, groups)):
        usual, members = max(kinds, key=lambda kind: len(kind[1]))
        for layout, others in kinds:
            for difference in differences(usual, layout, holders):
                if KINDS[difference.code].severity == "error":
                    yield from (_unlike_most(episode, difference) for episode in others)
        # Also against the first that names its dimensions, since the very first may not.
        yield from dict.fromkeys(_mismatches(references, usual, members[0], holders))
        if not references or _named(usual).difference(*(_named(own) for own, _ in references)):
            references.append((usual, members[0]))
    yield from annotation_faults(episodes)


def _named(layout: Layout) -> set[tuple[str, bool]]:
    """The columns with names, and whether those fit the values."""
    columns = layout.columns.items()
    return {(key, not c.meaning.listed) for key, c in columns if c.names or c.meaning.listed}


def _kinds_by_recording(episodes: Sequence[CatalogEpisode]) -> list[list[_Kind]]:
    """Files of one episode each count as one recording together."""
    sizes = Counter(episode.place[:2] for episode in episodes)
    groups: dict[object, list[_Kind]] = {}
    for episode in episodes:
        assert episode.layout is not None
        recording = episode.place[:2]
        kinds = groups.setdefault(recording if sizes[recording] > 1 else episode.source, [])
        for layout, members in kinds:
            if layout is episode.layout or layout == episode.layout:
                members.append(episode)
                break
        else:
            kinds.append((episode.layout, [episode]))
    return list(groups.values())


def _unlike_most(episode: CatalogEpisode, difference: Difference) -> Finding:
    problem = f"It has {difference.theirs}, where most have {difference.ours}."
    if difference.code != "joint-order":
        return episode.finding("shape-mismatch", problem, "", difference.feature)
    finding = episode.finding(difference.code, problem, difference.advice, difference.feature)
    return replace(finding, fixes=difference.fixes)


def hidden_mismatches(
    sources: Sequence[IngestedSource], kept: Sequence[CatalogEpisode]
) -> Iterator[Finding]:
    """Those that would show only once the values of a source with no sound episode are fixed."""
    examples = {episode.source: episode for episode in reversed(kept)}
    unseen = {source.name for source in sources} - examples.keys()
    for source in (source for source in sources if source.name in unseen and sources[1:]):
        errors = errors_in(source.findings)
        if source.episodes and all(f.kind.check in (ACTION_BOUNDS, TIMESTAMPS) for f in errors):
            episode = source.episodes[0]
            examples[source.name] = replace(episode, layout=_layout_despite_errors(episode))
    ordered = (examples.get(source.name) for source in sources)
    comparable = [episode for episode in ordered if episode and episode.layout]
    return layout_faults(comparable if unseen else [])


def with_layouts(source: IngestedSource) -> list[CatalogEpisode]:
    """Its sound episodes. If it has none, those of the first recording that can be read."""
    if sound := [episode for episode in source.episodes if episode.layout]:
        return sound
    read = [episode for episode in source.episodes if episode.record.id]
    layout = _layout_despite_errors(read[0]) if read else None
    first = (episode for episode in read if layout and episode.recording == read[0].recording)
    return [replace(episode, layout=layout) for episode in first]


def _layout_despite_errors(episode: CatalogEpisode) -> Layout | None:
    recipe = episode.part.shard.recipe
    with as_findings([]), episode.part.shard.open() as recording:
        if read := transformed_episode(recording, episode.record.position, recipe):
            own = resampled(read.episode, recipe.embodiment.fps, "")
            steps = ImageSteps.of(recipe, None)
            return layout_of(conform(own, recipe.source, steps, recipe.embodiment, recipe.video))
    return None


def _with_a_majority(kinds: list[_Kind]) -> list[list[_Kind]]:
    """Where no layout is the usual one, none can be called damage: each stands by itself."""
    counts = [len(members) for _, members in kinds]
    return [kinds] if 2 * max(counts) > sum(counts) else [[kind] for kind in kinds]


def _mismatches(
    references: Sequence[tuple[Layout, CatalogEpisode]],
    layout: Layout,
    episode: CatalogEpisode,
    holders: Holders,
) -> Iterator[Finding]:
    for rank, (reference, first) in enumerate(references):
        for difference in differences(reference, layout, holders):
            if rank and difference.code == "feature-mismatch":
                continue
            problem = (
                f"{recording_label(episode.source, episode.recording)} has {difference.theirs}, "
                f"where {recording_label(first.source, first.recording)} has {difference.ours}."
            )
            finding = episode.finding(
                difference.code, problem, difference.advice, difference.feature
            )
            yield replace(finding, episode=None, fixes=difference.fixes)


def range_faults(sources: Sequence[IngestedSource]) -> Iterator[Finding]:
    """Within a source, ranges differ only where robomill built its recordings with others."""
    used = dict.fromkeys(episode.place[:2] for source in sources for episode in source.episodes)
    firsts: dict[tuple[str, Ranges], str] = {}
    for source in sources:
        for name, recording in source.recordings.items():
            if (source.name, name) in used:
                label = recording_label(source.name, name)
                label = source.name if recording.stored_range == source.stored_range else label
                firsts.setdefault((source.name, recording.stored_range), label)
    (_, usual), first = next(iter(firsts.items()), (("", ()), ""))
    for (name, ranges), label in firsts.items():
        if ranges != usual:
            mine, theirs = (listed(map(list, pairs)) for pairs in (ranges, usual))
            problem = f"{label} stores actions in {mine}, and {first} in {theirs}."
            fixes = tuple(_one_range(sources, [ranges for _, ranges in firsts]))
            yield Finding("range-mismatch", problem, feature=ACTION, source=name, fixes=fixes)


def _one_range(sources: Sequence[IngestedSource], ranges: Sequence[Ranges]) -> Iterator[Fix]:
    def for_all(key: str, value: object) -> list[SetOption]:
        return [SetOption(key, value, source=source.name) for source in sources]

    # Rescaling starts from the stated range, not from one that a recording brings along.
    if all(
        r.stored_range == s.settings.stored_range for s in sources for r in s.recordings.values()
    ):
        yield fix("If the units differ, scale each to [-1, 1]", *for_all("rescale_actions", True))
    if not any(source.settings.rescale_actions for source in sources):
        bounds = [bound for pairs in ranges for pair in pairs for bound in pair]
        widest = for_all("action_range", [min(bounds), max(bounds)])
        yield fix("If the units agree, state one range", *widest)


def _stored(source: IngestedSource, key: str, moments: Moments) -> Moments:
    ranges = source.settings.action_range
    is_rescaled = key == ACTION and source.settings.rescale_actions
    if not is_rescaled or len(ranges) not in (1, len(moments.min)):
        return moments
    low, high = np.array(ranges).T
    least, most, mean = (
        2 * (v - low) / (high - low) - 1 for v in (moments.min, moments.max, moments.mean)
    )
    return Moments(moments.count, least, most, mean, moments.squares * (2 / (high - low)) ** 2)


def value_faults(sources: Sequence[IngestedSource]) -> Iterator[Finding]:
    for key in (ACTION, STATE):
        parts: list[tuple[str, str, Moments]] = []
        for source in sources:
            if (total := source.moments_of(key)) is None:
                continue
            constant = np.flatnonzero(total.min == total.max).tolist()
            if constant and len(source.episodes) > 1:
                problem = f"{key} never changes in dimension {listed(constant)}."
                problem += " Normalization maps it to 0."
                yield Finding("constant-dimension", problem, feature=key, source=source.name)
            each = [
                (name, recording.moments[key])
                for name, recording in source.recordings.items()
                if key in recording.moments and len(recording.info.numbers) > 1
            ]
            parts += [
                (source.name, n, _stored(source, key, m)) for n, m in each or [(source.name, total)]
            ]
        for source_name, recording, moments in parts[1:]:
            if moments.min.shape == parts[0][2].min.shape:
                names = (recording_label(source_name, recording), recording_label(*parts[0][:2]))
                if finding := _unlike(key, moments, parts[0][2], names):
                    yield replace(finding, file=recording, source=source_name, recording=recording)


def _unlike(key: str, one: Moments, other: Moments, names: tuple[str, str]) -> Finding | None:
    sizes = [np.maximum(abs(m.min), abs(m.max)) for m in (one, other)]
    alive = (sizes[0] > 0) & (sizes[1] > 0)
    factor = statistics.median((sizes[0][alive] / sizes[1][alive]).tolist()) if alive.any() else 1.0
    if max(factor, 1 / factor) > _GROSS_FACTOR:
        problem = f"{key} of {names[0]} is typically {factor:.3g} times that of {names[1]}."
        advice = "Check the units. Sources in different units need separate embodiments."
        return Finding("scale-differs", problem, advice, feature=key)
    if len(one.min) > 256:
        return None
    shared = np.minimum.outer(one.max, other.max) - np.maximum.outer(one.min, other.min)
    whole = np.maximum.outer(one.max, other.max) - np.minimum.outer(one.min, other.min)
    likeness = shared.clip(0) / np.maximum(whole, 1e-12)
    best = likeness.argmax(axis=1)
    moved = np.flatnonzero((likeness.diagonal() < 0.1) & (likeness.max(axis=1) > 0.6))
    if len(moved) < 2 or set(best[moved]) != set(moved):
        return None
    pairs = listed(f"{i} has that of {best[i]}" for i in moved)
    problem = f"Dimensions of {key} in {names[0]} have the ranges of others in {names[1]}: {pairs}."
    return Finding("joint-order-suspect", problem, "Check the joint order in both.", feature=key)
