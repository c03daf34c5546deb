"""Merge sessions with macrodata-refiner, on this machine: SESSIONS TARGET WORKERS [SHARDS]."""

import os
import sys
import tempfile
from pathlib import Path

import refiner


def merge(sessions: Path, target: Path, workers: int, shards: int | None = None) -> None:
    with tempfile.TemporaryDirectory() as home:
        # A local launch calls its maker's service, with or without a key, and has no switch for
        # that. This leaves it no key, and an address for which no connection can be opened.
        os.environ.update(MACRODATA_API_KEY="", XDG_CONFIG_HOME=home, MACRODATA_BASE_URL="none:")
        os.environ["REFINER_WORKDIR"] = home
        folders = sorted(map(str, sessions.iterdir()))
        episodes = refiner.read_lerobot(folders, num_shards=shards)
        episodes.write_lerobot(str(target)).launch_local(name="merge", num_workers=workers)


if __name__ == "__main__":
    merge(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
