"""robomill, LeRobot and the floor, side by side. The short comparisons alternate their sides."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import av
import h5py
import numpy as np

from benchmarks.measure import ROBOMILL, Usage, measure, median, write_settings
from benchmarks.variants import session_variant
from pipeline.demo.write import write_demo
from pipeline.training import WindowDataset

Row = tuple[str, str, str, str, str]


class Comparison:
    def __init__(self, work: Path, scratch: Path, lerobot: Path, repeats: int) -> None:
        self.work, self.scratch, self.lerobot, self.repeats = work, scratch, lerobot, range(repeats)

    def theirs(self, job: str, source: Path, target: str = "unused") -> float:
        shutil.rmtree(self.scratch / target, ignore_errors=True)
        os.sync()
        command = [
            self.lerobot,
            "-m",
            "benchmarks.lerobot_side",
            job,
            source,
            self.scratch / target,
        ]
        done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True)
        return float(done.stdout.split()[-1])

    def merged(self, name: str, *sources: Path) -> Usage:
        target = self.scratch / name
        return measure(
            *ROBOMILL, "merge", *sources, "-o", target, fresh=[target, Path(f"{target}.report")]
        )

    def rows(self) -> Iterator[Row]:
        yield from self.copying()
        yield from self.running()
        yield from self.loading()
        yield from self.table()
        yield from self.converting()

    def copying(self) -> Iterator[Row]:
        tiny = write_demo(self.scratch / "demo").parent / "recordings/monday"
        copy, sessions = self.scratch / "copy", sorted((self.work / "video").iterdir())
        runs = [
            (
                measure("cp", "-r", self.work / "video", copy, fresh=[copy]),
                self.merged("merged", *sessions),
                self.merged("tiny", tiny),
                measure(*ROBOMILL, "check", self.scratch / "merged"),
                measure(*ROBOMILL, "check", tiny),
            )
            for _ in self.repeats
        ]
        floor, merge, merge_start, check, check_start = map(median, zip(*runs, strict=True))
        yield _row(
            "merge video, less start-up", merge, "cp -r", floor.seconds, "1.5", merge_start.seconds
        )
        yield _row("check merged video", check, "start-up", check_start.seconds, "2")

    def running(self) -> Iterator[Row]:
        sessions, settings = self.scratch / "sessions", self.scratch / "video.yaml"
        sessions.mkdir()
        for session in (self.work / "video").iterdir():
            (sessions / session.name).symlink_to(session.resolve())
        output = write_settings(settings, sessions / "*")
        run = (*ROBOMILL, "run", "-c", settings)
        empty = (sys.executable, "-m", "benchmarks.empty_run", settings, self.scratch / "empty")
        theirs, runs = [], []
        for _ in self.repeats:
            theirs.append(self.theirs("merge", self.work / "video", "lerobot-video"))
            timed = [measure(*run, fresh=[output, sessions / "s11"]), measure(*run)]
            timed += [measure(*empty, fresh=[self.scratch / "empty"]), measure(*empty)]
            session_variant(self.work / "video/s00", sessions / "s11", 500, link=False)
            runs.append([*timed, measure(*run)])
        first, again, first_start, start, twelfth = map(median, zip(*runs, strict=True))
        yield _row("run video", first, "LeRobot's merge", statistics.median(theirs), "0.5")
        yield _row("run again", again, "empty assets", start.seconds, "1.5")
        work = first.seconds - first_start.seconds
        yield _row(
            "twelfth source, less start-up", twelfth, "first run", work, "0.25", start.seconds
        )

    def loading(self) -> Iterator[Row]:
        settings = self.scratch / "video.yaml"
        train = settings.with_suffix("") / "training/train/default"
        pairs = [
            (self.theirs("windows", self.scratch / "lerobot-video"), _read_windows(train))
            for _ in self.repeats
        ]
        theirs, ours = map(statistics.median, zip(*pairs, strict=True))
        yield _rate("500 windows from video", ours, theirs, "1.3")
        write_settings(
            settings, self.scratch / "sessions/*", frame_cache={"image_size": [120, 160]}
        )
        measure(*ROBOMILL, "run", "-c", settings)
        yield _rate(
            "500 windows from 120x160 frames",
            statistics.median(_read_windows(train) for _ in self.repeats),
            theirs,
            "20",
        )

    def table(self) -> Iterator[Row]:
        settings = self.scratch / "table.yaml"
        output = write_settings(settings, self.work / "table/*")
        theirs = self.theirs("merge", self.work / "table", "lerobot-table")
        runs = [measure(*ROBOMILL, "run", "-c", settings, fresh=[output]) for _ in self.repeats]
        theirs += self.theirs("stats", self.scratch / "lerobot-table")
        yield _row("run table", median(runs), "LeRobot's merge and stats", theirs, "0.125")

    def converting(self) -> Iterator[Row]:
        libero = self.work / "libero.hdf5"
        theirs = self.theirs("convert", libero, "lerobot-libero")
        runs = [self.merged("libero", libero) for _ in self.repeats]
        yield _row("merge libero.hdf5", median(runs), "LeRobot's writer", theirs, "0.167")
        ours, peer = (
            _quality(libero, self.scratch / name) for name in ("libero", "lerobot-libero")
        )
        yield "its video", ours, peer, "", "no worse, no larger"


def _row(job: str, ours: Usage, other: str, seconds: float, target: str, less: float = 0) -> Row:
    spent = ours.seconds - less
    return (
        job,
        f"{spent:.2f} s, {ours.peak_mb:.0f} MB",
        f"{other} {seconds:.2f} s",
        f"{spent / seconds:.3f}",
        f"at most {target}",
    )


def _rate(job: str, ours: float, theirs: float, target: str) -> Row:
    return (
        job,
        f"{ours:.2f} s",
        f"LeRobot {theirs:.2f} s",
        f"{theirs / ours:.1f}x the rate",
        f"at least {target}x",
    )


def _read_windows(folder: Path) -> float:
    started = time.perf_counter()
    dataset = WindowDataset(folder)
    for index in np.random.default_rng(1).choice(len(dataset), 500).tolist():
        dataset[index]
    return time.perf_counter() - started


def _quality(libero: Path, dataset: Path) -> str:
    errors = []
    with h5py.File(libero) as file:
        for key in json.loads((dataset / "meta/info.json").read_bytes())["features"]:
            videos = sorted(dataset.glob(f"videos/{key}/*/*.mp4"))
            frames = (
                f.to_ndarray(format="rgb24")
                for path in videos
                for f in av.open(str(path)).decode(video=0)
            )
            for number in range(len(file["data"]) if videos else 0):
                for stored in file[f"data/demo_{number}/obs/{key.rsplit('.', 1)[1]}"][()]:
                    errors.append(np.square(stored[::-1] - next(frames).astype(np.float32)).mean())
    size = sum(path.stat().st_size for path in dataset.glob("videos/*/*/*.mp4"))
    return f"PSNR {10 * np.log10(255**2 / np.mean(errors)):.1f} dB, {size / 1e6:.1f} MB"
