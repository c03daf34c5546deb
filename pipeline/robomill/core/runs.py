"""Cut a sequence into runs of a limited size or of equal items, or into groups."""

import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Key = TypeVar("Key")


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    """In order of first appearance. Unlike a run, a group's items need not be neighbours."""
    groups: dict[Key, list[Item]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def plan_runs(sizes: Sequence[float], max_size: float, starts: Collection[int] = ()) -> list[range]:
    """Each run's sizes add up to at most `max_size`, or it holds one item. `starts` begin runs."""
    runs = []
    start, used = 0, 0.0
    for position, size in enumerate(sizes):
        if position > start and (used + size > max_size or position in starts):
            runs.append(range(start, position))
            start, used = position, 0
        used += size
    return [*runs, range(start, len(sizes))] if sizes else []


def runs_of(items: Iterable[Item]) -> Iterator[tuple[Item, range]]:
    """Yield each run of equal items, with its positions."""
    start = 0
    for item, run in itertools.groupby(items):
        stop = start + sum(1 for _ in run)
        yield item, range(start, stop)
        start = stop


def in_runs(numbers: Iterable[int]) -> Iterator[str]:
    """Write 1, 2, 3, 7 as 1-3, 7, which `exclude_episodes` reads."""
    ordered = sorted(set(numbers))
    for _, places in runs_of(number - at for at, number in enumerate(ordered)):
        run = ordered[places.start : places.stop]
        yield from [f"{run[0]}-{run[-1]}"] if run[2:] else map(str, run)
