"""Exact statistics of a column of any length.

Rows are kept until they pass a budget, then sorted and spilled. A quantile over several sorted
runs is found by bisection on the value, so no run is ever read whole again.
"""

import tempfile
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from pipeline.stats.moments import Floats, Moments

QUANTILES = {"q01": 0.01, "q10": 0.10, "q50": 0.50, "q90": 0.90, "q99": 0.99}
STAT_NAMES = ("min", "max", "mean", "std", "count", *QUANTILES)
_LEVELS = np.array(list(QUANTILES.values()))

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
        self._moments = Moments.of(values).plus(self._moments)
        self._dtype = np.dtype(np.float32 if values.dtype == np.float32 else np.float64)
        self._held.append(np.array(values.T, self._dtype, order="C"))
        self._held_bytes += self._held[-1].nbytes
        if self._held_bytes > self._budget:
            self._spill_held()

    def result(self) -> Stats:
        moments = self._moments
        assert moments is not None
        places = _LEVELS * (moments.count - 1)
        ranks = np.r_[np.floor(places), np.ceil(places)].astype(np.int64)
        if self._spill is None:
            ranked = self._sorted_held()[:, ranks]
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

    def _sorted_held(self) -> NDArray[Any]:
        values = np.concatenate(self._held, axis=1)
        self._held, self._held_bytes = [], 0
        values.sort(axis=1)
        return values

    def _spill_held(self) -> None:
        if self._held:
            self._spill = self._spill or tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115
            values = self._sorted_held()
            self._runs.append((self._spill.tell(), values.shape[1]))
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
    starts = np.cumsum(lengths) - lengths
    ranked = np.array(values.T, np.float32 if values.dtype == np.float32 else np.float64, order="C")
    for start, length in zip(starts.tolist(), lengths.tolist(), strict=True):
        ranked[:, start : start + length].sort(axis=1)
    wide = ranked.astype(np.float64)
    stats = {"min": wide[:, starts], "max": wide[:, starts + lengths - 1]}
    for name, level in QUANTILES.items():
        places = level * (lengths - 1)
        below = wide[:, starts + np.floor(places).astype(np.int64)]
        above = wide[:, starts + np.ceil(places).astype(np.int64)]
        stats[name] = below + (above - below) * (places - np.floor(places))
    stats["mean"] = (np.add.reduceat(wide, starts, axis=1) / lengths).clip(
        stats["min"], stats["max"]
    )
    wide -= np.repeat(stats["mean"], lengths, axis=1)
    stats["std"] = np.sqrt(np.add.reduceat(np.square(wide, out=wide), starts, axis=1) / lengths)
    return {name: value.T for name, value in stats.items()}
