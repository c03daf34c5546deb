"""Time a whole command, and watch the memory and open files of all its processes."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

ROBOMILL = (sys.executable, "-m", "pipeline")


@dataclass(frozen=True)
class Usage:
    seconds: float
    peak_mb: float
    open_files: int


def measure(*command: object, fresh: Sequence[Path] = ()) -> Usage:
    for path in fresh:
        shutil.rmtree(path, ignore_errors=True)
    os.sync()  # Else this command pays for writing out what the last one left.
    peak = files = 0
    with tempfile.TemporaryFile() as output:
        started = time.perf_counter()
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=output)
        while True:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
                files = max(files, *(member.num_fds() for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                status = process.wait(0.2)
                break
        seconds = time.perf_counter() - started
        if status:
            output.seek(0)
            raise subprocess.CalledProcessError(status, str(command), output.read().decode())
    return Usage(seconds, peak / 1e6, files)


def median(runs: Sequence[Usage]) -> Usage:
    seconds = statistics.median(run.seconds for run in runs)
    return Usage(seconds, max(run.peak_mb for run in runs), max(run.open_files for run in runs))


def write_settings(path: Path, source: Path, **more: Any) -> Path:
    """Return the output folder of settings that check, merge, split off 10% and make windows."""
    output = path.with_suffix("")
    settings = {"output": str(output), "sources": {"sessions": str(source)}, "videos": False}
    path.write_text(
        json.dumps(settings | {"valid_datasets": {"default": {"fraction": 0.1}}} | more)
    )
    return output
