"""Assign each episode to training or to one validation group. Pure."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import xxhash

from pipeline.errors import SettingsError
from pipeline.export.lerobot.meta import OutputEpisode
from pipeline.findings import listed
from pipeline.settings.schema import Rule
from pipeline.validation.identity import motion_of


@dataclass(frozen=True)
class Split:
    """Episode numbers of the merged dataset."""

    train: list[int]
    groups: dict[str, list[int]]
    notes: list[str]


def draw(seed: int, episode_hash: str) -> float:
    """A number in [0, 1) that depends on nothing else, so no other episode can move this one."""
    return xxhash.xxh3_64_intdigest(f"{seed}/{motion_of(episode_hash)}".encode()) / 2**64


def split_episodes(
    embodiment: str, episodes: Sequence[OutputEpisode], rules: Mapping[str, Rule], seed: int
) -> Split:
    notes: list[str] = []
    motions = [motion_of(episode.episode_hash) for episode in episodes]
    owners = _explicit_owners(embodiment, episodes, rules, notes)
    low = 0.0
    fractions = {group: rule.fraction for group, rule in rules.items() if rule.fraction}
    for group, fraction in fractions.items():
        for motion in set(motions) - owners.keys():
            if low <= draw(seed, motion) < low + fraction:
                owners[motion] = group
        low += fraction
    for group in fractions:
        if group not in owners.values() and (free := set(motions) - owners.keys()):
            owners[min(free)] = group
            notes.append(
                f"The fraction left {group} empty, so it takes the lowest hash, {min(free)}."
            )
    train = [number for number, motion in enumerate(motions) if motion not in owners]
    if not train:
        raise SettingsError(
            f"valid_datasets: none of the {len(episodes)} episodes of {embodiment} is left for "
            f"training. Narrow the rules, or add recordings. {' '.join(notes)}".strip()
        )
    groups = {g: [n for n, motion in enumerate(motions) if owners.get(motion) == g] for g in rules}
    return Split(train, groups, notes)


def _explicit_owners(
    embodiment: str, episodes: Sequence[OutputEpisode], rules: Mapping[str, Rule], notes: list[str]
) -> dict[str, str]:
    owners: dict[str, str] = {}
    for group, rule in rules.items():
        if rule.fraction:
            continue
        key = "split" if rule.split else "source" if rule.source else "tasks"
        offered = [
            {"split": e.source_splits, "source": (e.source,), "tasks": e.tasks}[key]
            for e in episodes
        ]
        known = dict.fromkeys(value for values in offered for value in values)
        wanted = set(getattr(rule, key))
        if unknown := wanted - known.keys():
            raise SettingsError(
                f"valid_datasets.{group}.{embodiment}.{key}: no episode has "
                f"{listed(map(repr, sorted(unknown)))}. There are: {listed(map(repr, known))}."
            )
        claimed = [e for e, values in zip(episodes, offered, strict=True) if wanted & set(values)]
        for episode in claimed:
            owner = owners.setdefault(motion_of(episode.episode_hash), group)
            if owner != group:
                raise SettingsError(
                    f"valid_datasets: {owner} and {group} both claim "
                    f"episode {episode.source_episode} "
                    f"of {episode.source}, or a copy of it. Make their rules disjoint."
                )
        copies = sum(owners.get(motion_of(e.episode_hash)) == group for e in episodes) - len(
            claimed
        )
        if copies:
            notes.append(
                f"{copies} episodes are identical to episodes of {group}, and follow them."
            )
    return owners


def leaks(sides: Mapping[str, Iterable[str]]) -> list[str]:
    """Given each side's episode hashes, describe every episode that is on two."""
    first_side: dict[str, str] = {}
    return [
        f"{episode_hash} is in {first_side[motion_of(episode_hash)]} and in {side}"
        for side, hashes in sides.items()
        for episode_hash in hashes
        if first_side.setdefault(motion_of(episode_hash), side) != side
    ]
