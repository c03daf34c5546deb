"""Time a loader on batches of windows. Both environments import this."""

import time
from collections.abc import Callable, Sequence

WARM_UP_BATCHES = 4


def seconds_to_read(read: Callable[[list[int]], object], batches: Sequence[list[int]]) -> float:
    """The first batches open the files, which a trainer does once, and are not timed."""
    for batch in batches[:WARM_UP_BATCHES]:
        read(batch)
    started = time.perf_counter()
    for batch in batches[WARM_UP_BATCHES:]:
        read(batch)
    return time.perf_counter() - started
