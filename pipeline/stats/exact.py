"""Exact statistics of a column of any length.

Rows are kept until they pass a budget, then sorted and spilled. A quantile over several sorted
runs is found by bisection on the value, so no run is ever read whole again.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.moments import Floats, Moments

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
STAT_NAMES = ("min", "max", "mean", "std", "count", *QUANTILES)
_LEVELS = np.array(list(QUANTILES.values()))
_VALUES_IN_CACHE = 50_000

Stats = dict[str, list[Any]]


class ExactStats:
    def __init__(self, scratch: Path, budget_bytes: int = 32_000_000) -> None:
        self._scratch = scratch
        self._budget = budget_bytes
        self._moments: Moments | None = None
        self._held: list[NDArray[Any]] = []
        self._held_bytes = 0
        self._spill: IO[bytes] | None = None
        self._runs: list[tuple[int, int]] = []  # Byte offset and rows.
        self._dtype: np.dtype[Any] = np.dtype(np.float64)

    def add(self, values: NDArray[Any]) -> None:
        """`values` is (rows, dimensions), finite, and of one type in every call."""
        self._keep(_by_dimension(values), Moments.of(values))

    def add_episodes(self, values: NDArray[Any], lengths: NDArray[np.int64]) -> dict[str, Floats]:
        """Add episodes that lie end to end, and return `per_episode` of them."""
        ranked = _by_dimension(values)
        stats = _sort_and_describe(ranked, lengths)
        self._keep(ranked, Moments.pooled(lengths, *(stats[name] for name in STAT_NAMES[:4])))
        return stats

    def _keep(self, by_dimension: NDArray[Any], moments: Moments) -> None:
        self._moments = moments.plus(self._moments)
        self._dtype = by_dimension.dtype
        self._held.append(by_dimension)
        self._held_bytes += by_dimension.nbytes
        if self._held_bytes > self._budget:
            self._spill_held()

    def result(self) -> Stats:
        moments = self._moments
        assert moments is not None
        places = _LEVELS * (moments.count - 1)
        ranks = np.r_[np.floor(places), np.ceil(places)].astype(np.int64)
        if self._spill is None:
            ranked = np.array([values[ranks] for values in self._sorted_held()])
        else:
            self._spill_held()
            with self._spill:
                ranked = np.array([self._select(at, ranks) for at in range(len(moments.mean))])
        below, above = np.split(ranked.astype(np.float64), 2, axis=1)
        quantiles = below + (above - below) * (places - np.floor(places))
        stats = {name: getattr(moments, name).tolist() for name in ("min", "max", "mean", "std")}
        return (
            stats
            | {"count": [moments.count]}
            | dict(zip(QUANTILES, quantiles.T.tolist(), strict=True))
        )

    def _sorted_held(self) -> Iterator[NDArray[Any]]:
        """Yield one dimension after another, in one buffer, so that memory does not double."""
        held, self._held, self._held_bytes = self._held, [], 0
        values = np.empty(sum(part.shape[1] for part in held), self._dtype)
        for dimension in range(len(held[0])):
            np.concatenate([part[dimension] for part in held], out=values).sort()
            yield values

    def _spill_held(self) -> None:
        if self._held:
            self._spill = self._spill or tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
            self._runs.append((self._spill.tell(), sum(part.shape[1] for part in self._held)))
            for values in self._sorted_held():
                self._spill.write(values.data)
            self._spill.flush()

    def _select(self, dimension: int, ranks: NDArray[np.int64]) -> NDArray[Any]:
        assert self._spill is not None
        size = self._dtype.itemsize
        spill = np.memmap(self._spill, self._dtype, "r").view(np.ndarray)
        runs = [spill[at // size + dimension * rows :][:rows] for at, rows in self._runs]
        # Floats sort like these unsigned integers, so each bit of the answer takes one count.
        unsigned = np.dtype(f"u{size}").type
        sign = unsigned(1 << (size * 8 - 1))

        def as_floats(keys: NDArray[Any]) -> NDArray[Any]:
            return np.where(keys & sign, keys ^ sign, ~keys).view(self._dtype)

        found = np.zeros(len(ranks), unsigned)
        for bit in reversed(range(size * 8)):
            trial = found | unsigned(1 << bit)
            values = as_floats(trial)
            smaller = sum(run.searchsorted(values) for run in runs)
            found = np.where(smaller <= ranks, trial, found)
        return as_floats(found)


def per_episode(values: NDArray[Any], lengths: NDArray[np.int64]) -> dict[str, Floats]:
    """Return each statistic as (episodes, dimensions), for episodes that lie end to end."""
    return _sort_and_describe(_by_dimension(values), lengths)


def _by_dimension(values: NDArray[Any]) -> NDArray[Any]:
    """float32 stays as it is: sorting needs no more, and the figures are taken in float64."""
    turned = np.empty(values.shape[::-1], np.float32 if values.dtype == np.float32 else np.float64)
    step = max(16, _VALUES_IN_CACHE // values.shape[1])
    for at in range(0, len(values), step):
        turned[:, at : at + step] = values[at : at + step].T
    return turned


def _sort_and_describe(ranked: NDArray[Any], lengths: NDArray[np.int64]) -> dict[str, Floats]:
    starts = np.cumsum(lengths) - lengths
    falls = ranked[:, 1:] < ranked[:, :-1]
    falls[:, starts[1:] - 1] = False
    if falls.any():  # Times and indices are in order as they come.
        for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
            ranked[:, start : start + length].sort(axis=1)

    def at(places: NDArray[Any]) -> Floats:
        return np.asarray(ranked[:, starts + places.astype(np.int64)], np.float64)

    stats = {"min": at(0 * lengths), "max": at(lengths - 1)}
    for name, level in QUANTILES.items():
        places = level * (lengths - 1)
        below = at(np.floor(places))
        stats[name] = below + (at(np.ceil(places)) - below) * (places - np.floor(places))
    stats["mean"], stats["std"] = np.empty_like(stats["min"]), np.empty_like(stats["min"])
    step = max(1, _VALUES_IN_CACHE // ranked.shape[1])
    for part in (slice(first, first + step) for first in range(0, len(ranked), step)):
        wide = ranked[part].astype(np.float64)
        mean = np.add.reduceat(wide, starts, axis=1) / lengths
        stats["mean"][part] = mean.clip(stats["min"][part], stats["max"][part])
        wide -= np.repeat(stats["mean"][part], lengths, axis=1)
        squares = np.add.reduceat(np.square(wide, out=wide), starts, axis=1)
        stats["std"][part] = np.sqrt(squares / lengths)
    return {name: value.T for name, value in stats.items()}
