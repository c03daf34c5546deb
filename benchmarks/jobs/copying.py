"""The floor for a job that writes its sources' video once."""

import os
import shutil
import statistics
import time
from pathlib import Path

from benchmarks.bench import Bench
from benchmarks.measure import measure
from benchmarks.rows import Figure


def copy_times(bench: Bench, folder: Path) -> tuple[Figure, Figure]:
    """Time `cp -r`, and that with the wait for the disk, which robomill's times include."""

    def copy() -> tuple[float, float]:
        seconds = measure("cp", "-r", folder, bench.scratch / "copy").seconds
        started = time.perf_counter()
        os.sync()
        waited = time.perf_counter() - started
        shutil.rmtree(bench.scratch / "copy")
        return seconds, seconds + waited

    plain, synced = map(statistics.median, zip(*bench.repeated(copy), strict=True))
    return Figure(plain, "`cp -r`"), Figure(synced, "`cp -r && sync`")
