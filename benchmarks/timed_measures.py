"""Run a robomill command on one worker, and print the seconds that it spends in the measures.

Their share is smaller than the difference between two equal runs, so they are timed themselves.
"""

import os
import sys
import time
from collections.abc import Callable
from typing import Any

os.environ.update(OPENBLAS_NUM_THREADS="1", ROBOMILL_WORKERS="1")

from pipeline.catalog import source
from pipeline.cli.main import command
from pipeline.ingest import episode

_spent: list[float] = []


def _timed(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        started = time.perf_counter()
        result = function(*arguments)
        _spent.append(time.perf_counter() - started)
        return result

    return call


if __name__ == "__main__":
    for module, name in ((episode, "take_signals"), (source, "measured")):
        setattr(module, name, _timed(getattr(module, name)))
    status = command()
    print(sum(_spent))
    sys.exit(status)
