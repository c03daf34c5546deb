"""How a recording's states and actions are spread, for the report and for comparing sources."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from pipeline.sources.columns import is_numeric, to_matrix
from pipeline.sources.episode import ACTION, STATE
from pipeline.stats.moments import Moments
from pipeline.validation.rows import is_usable

_VALUES_AT_A_TIME = 100_000


@dataclass(frozen=True)
class Spread:
    count: int
    min: list[float]
    max: list[float]
    mean: list[float]
    squares: list[float]

    @property
    def moments(self) -> Moments:
        return Moments(self.count, *map(np.array, (self.min, self.max, self.mean, self.squares)))


class Spreads:
    """Moments of the finite states and actions, taken over many episodes at a time."""

    def __init__(self) -> None:
        self._held: dict[tuple[str, int], list[NDArray[Any]]] = {}
        self._held_values = 0
        self._moments: dict[tuple[str, int], Moments] = {}

    def add(self, rows: pa.Table, is_sound: bool) -> None:
        for key in (ACTION, STATE):
            if key in rows.column_names and is_numeric(rows[key].type):
                values = to_matrix(rows[key])
                if not is_sound:
                    values = values[is_usable(values).all(axis=1)]
                if len(values):
                    self._held.setdefault((key, values.shape[1]), []).append(values.copy())
                    self._held_values += values.size
        if self._held_values > _VALUES_AT_A_TIME:
            self._fold()

    def _fold(self) -> None:
        for place, parts in self._held.items():
            self._moments[place] = Moments.of(np.concatenate(parts)).plus(self._moments.get(place))
        self._held, self._held_values = {}, 0

    def result(self) -> dict[str, dict[int, Spread]]:
        self._fold()
        spreads: dict[str, dict[int, Spread]] = {}
        for (key, width), m in self._moments.items():
            figures = (np.nan_to_num(part).tolist() for part in (m.min, m.max, m.mean, m.squares))
            spreads.setdefault(key, {})[width] = Spread(m.count, *figures)
        return spreads
