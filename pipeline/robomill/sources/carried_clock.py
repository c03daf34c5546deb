"""Hold a stated `fps` against a clock that is carried as an ordinary column."""

import numpy as np

from robomill.core.columns import is_numeric, to_matrix
from robomill.core.fixes import SetOption, asking, fix
from robomill.sources.folders.clock import LONGEST_BARE_STEP, from_zero, unit_named, unit_of_date
from robomill.sources.parts import Parts
from robomill.sources.rates import round_rate

STALLED = fix("If the recorder only stalled, go by row numbers", SetOption("retime", True))
_TOLERANCE = 0.1


def measure_rate(parts: Parts, key: str) -> None:
    """A clock that does not tell its unit, or is too coarse for its steps, shows no rate."""
    column = parts.columns.get(key)
    if column is None or not is_numeric(column.type) or len(column) < 2:
        return
    stored = to_matrix(column)[:, 0]
    if not np.isfinite(stored).all() or not np.median(np.diff(times := from_zero(stored))) > 0:
        return
    step = float(times[-1]) / (len(times) - 1)
    unit = unit_named(key) or unit_of_date(stored[0], step) or float(step <= LONGEST_BARE_STEP)
    if not (unit and step > 0):
        return
    parts.measured_fps = rate = unit / step
    # A time may lie anywhere in its step, which weighs more in a short episode.
    stated, tolerance = parts.source.fps, _TOLERANCE + 1 / (len(stored) - 1)
    if stated and not parts.source.retime and abs(stated / rate - 1) > tolerance:
        problem = f"`fps` is {stated:g}, but {key} shows about {round_rate(rate):g} fps."
        correcting = asking("Correct the rate", "fps")
        parts.report("timestamp-jitter", problem, correcting, STALLED, feature=key)
