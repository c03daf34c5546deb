"""Checks that compare the episodes and sources of one embodiment with each other."""

import itertools
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from pipeline.findings import KINDS, Finding, listed
from pipeline.sources.episode import ACTION, STATE
from pipeline.stats.moments import Moments
from pipeline.validation.identity import motion_of
from pipeline.validation.layout import Layout, differences
from pipeline.validation.source import SourceEpisode, SourceScan

_GROSS_FACTOR = 20
_Kind = tuple[Layout, list[SourceEpisode]]


def _about(
    episode: SourceEpisode,
    code: str,
    problem: str,
    remedy: str,
    feature: str | None = None,
    whole: bool = False,
) -> Finding:
    number = None if whole else episode.number
    name = episode.recording
    return Finding(code, problem, remedy, number, name, feature, None, episode.source, name)


def _label(source: str, recording: str) -> str:
    return source if source == recording else f"{source} ({recording})"


def layout_faults(episodes: Sequence[SourceEpisode]) -> Iterator[Finding]:
    """An episode unlike its recording is damaged; a recording unlike the first is a mismatch."""
    sizes = Counter(episode.place[:2] for episode in episodes)
    groups: dict[tuple[str, str], list[_Kind]] = {}
    for episode in episodes:
        assert episode.layout is not None
        # Files of one episode each count as one recording together.
        kinds = groups.setdefault(
            (episode.source, episode.recording * (sizes[episode.place[:2]] > 1)), []
        )
        same = next(
            (m for layout, m in kinds if layout is episode.layout or layout == episode.layout), None
        )
        if same is None:
            kinds.append((episode.layout, [episode]))
        else:
            same.append(episode)
    references: list[tuple[Layout, SourceEpisode]] = []
    for kinds in itertools.chain.from_iterable(map(_with_a_majority, groups.values())):
        usual, members = max(kinds, key=lambda kind: len(kind[1]))
        for layout, others in kinds:
            for difference, episode in itertools.product(differences(usual, layout), others):
                if KINDS[difference.code].severity == "error":
                    problem = f"It has {difference.theirs}, where most have {difference.ours}."
                    code, remedy = "shape-mismatch", "Exclude it, or make it a source of its own."
                    if difference.code == "joint-order":
                        code, remedy = difference.code, difference.setting
                    yield _about(episode, code, problem, remedy, difference.feature)
        # Also against the first that names its dimensions, since the very first may not.
        yield from dict.fromkeys(_mismatches(references, usual, members[0]))
        named = {key for layout, _ in references for key, c in layout.columns.items() if c.names}
        if not references or any(c.names and key not in named for key, c in usual.columns.items()):
            references.append((usual, members[0]))


def _with_a_majority(kinds: list[_Kind]) -> list[list[_Kind]]:
    """Where no layout is the usual one, none can be called damage: each stands by itself."""
    counts = [len(members) for _, members in kinds]
    return [kinds] if 2 * max(counts) > sum(counts) else [[kind] for kind in kinds]


def _mismatches(
    references: Sequence[tuple[Layout, SourceEpisode]], layout: Layout, episode: SourceEpisode
) -> Iterator[Finding]:
    for rank, (reference, first) in enumerate(references):
        for difference in differences(reference, layout):
            if rank and difference.code == "feature-mismatch":
                continue
            problem = (
                f"{_label(*episode.place[:2])} has {difference.theirs}, "
                f"where {_label(*first.place[:2])} has {difference.ours}."
            )
            remedy = difference.setting
            if first.source == episode.source:
                remedy += " A setting for one recording needs a source of its own."
            yield _about(episode, difference.code, problem, remedy, difference.feature, whole=True)


def range_faults(scans: Sequence[SourceScan]) -> Iterator[Finding]:
    first = scans[0]
    for scan in scans[1:]:
        if scan.settings.stored_range != first.settings.stored_range:
            mine, theirs = (listed(map(list, s.settings.stored_range)) for s in (scan, first))
            problem = f"{scan.name} stores actions in {mine}, and {first.name} in {theirs}."
            remedy = "Set `rescale_actions: true`, or the same `action_range` if the units agree."
            yield Finding("range-mismatch", problem, remedy, feature=ACTION, source=scan.name)


def duplicate_faults(
    episodes: Sequence[SourceEpisode], drop: bool
) -> Iterator[tuple[Finding, bool]]:
    """Yield a finding for each repeat, and whether the repeat is left out."""
    by_motion: dict[str, SourceEpisode] = {}
    by_hash: dict[str, SourceEpisode] = {}
    for episode in episodes:
        twin = by_hash.setdefault(episode.scanned.hash, episode)
        relative = by_motion.setdefault(motion_of(episode.scanned.hash), episode)
        if relative is episode:
            continue
        is_exact = twin is not episode
        other = twin if is_exact else relative
        what = "is the same as" if is_exact else "has the same states and actions as"
        problem = f"The episode {what} episode {other.number} of {_label(*other.place[:2])}."
        if episode.scanned.splits != other.scanned.splits:
            sides = listed(episode.scanned.splits), listed(other.scanned.splits)
            problem += f" One is in the split {sides[0]}, one in {sides[1]}."
        remedy = "Both are kept, on one side of every split. Exclude one"
        remedy += ", or set `on_duplicate: drop`." if is_exact else " if it is a copy."
        if drop and is_exact:
            remedy = "None needed: it is left out, as `on_duplicate` says."
        yield _about(episode, "duplicate-episode", problem, remedy), drop and is_exact


def _stored(scan: SourceScan, key: str, moments: Moments) -> Moments:
    ranges = scan.settings.action_range
    if (
        key != ACTION
        or not scan.settings.rescale_actions
        or len(ranges) not in (1, len(moments.min))
    ):
        return moments
    low, high = np.array(ranges).T
    least, most, mean = (
        2 * (v - low) / (high - low) - 1 for v in (moments.min, moments.max, moments.mean)
    )
    return Moments(moments.count, least, most, mean, moments.squares * (2 / (high - low)) ** 2)


def value_faults(scans: Sequence[SourceScan]) -> Iterator[Finding]:
    for key in (ACTION, STATE):
        parts: list[tuple[str, str, Moments]] = []
        for scan in scans:
            if (total := scan.moments_of(key)) is None:
                continue
            constant = np.flatnonzero(total.min == total.max).tolist()
            if constant and len(scan.episodes) > 1:
                problem = f"{key} never changes in dimension {listed(constant)}."
                remedy = "None needed if that is meant: normalisation leaves it at 0."
                yield Finding("constant-dimension", problem, remedy, feature=key, source=scan.name)
            each = [
                (n, m[key])
                for n, m in scan.moments.items()
                if key in m and len(scan.heads[n].numbers) > 1
            ]
            parts += [
                (scan.name, n, _stored(scan, key, m)) for n, m in each or [(scan.name, total)]
            ]
        for source, recording, moments in parts[1:]:
            if moments.min.shape == parts[0][2].min.shape:
                names = (_label(source, recording), _label(*parts[0][:2]))
                for code, problem, remedy in _unlike(key, moments, parts[0][2], names):
                    yield Finding(
                        code, problem, remedy, None, recording, key, None, source, recording
                    )


def _unlike(
    key: str, one: Moments, other: Moments, names: tuple[str, str]
) -> Iterator[tuple[str, str, str]]:
    sizes = [np.maximum(abs(m.min), abs(m.max)) for m in (one, other)]
    alive = (sizes[0] > 0) & (sizes[1] > 0)
    factor = statistics.median((sizes[0][alive] / sizes[1][alive]).tolist()) if alive.any() else 1.0
    if max(factor, 1 / factor) > _GROSS_FACTOR:
        problem = f"{key} of {names[0]} is typically {factor:.3g} times that of {names[1]}."
        yield "scale-differs", problem, "Check the units. Unlike units need separate embodiments."
        return
    if len(one.min) > 256:
        return
    shared = np.minimum.outer(one.max, other.max) - np.maximum.outer(one.min, other.min)
    whole = np.maximum.outer(one.max, other.max) - np.minimum.outer(one.min, other.min)
    likeness = shared.clip(0) / np.maximum(whole, 1e-12)
    best = likeness.argmax(axis=1)
    moved = np.flatnonzero((likeness.diagonal() < 0.1) & (likeness.max(axis=1) > 0.6))
    if len(moved) > 1 and set(best[moved]) == set(moved):
        pairs = listed(f"{i} like {best[i]}" for i in moved)
        problem = f"Dimensions of {key} in {names[0]} range like others in {names[1]}: {pairs}."
        yield "joint-order-suspect", problem, "Check the order of the joints in both."
