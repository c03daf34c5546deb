"""Time the review page on one generated LeRobot dataset of 10,000 episodes. Needs chromium."""

import contextlib
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import click
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from playwright.sync_api import Browser, sync_playwright

from benchmarks.measure import ROBOMILL, write_settings
from pipeline.settings.schema import Video
from pipeline.sources.columns import table_of, to_column
from pipeline.video.encode import encode_pictures

_FILES, _EPISODES_PER_FILE, _FRAMES, _FPS, _JOINTS = 10, 1000, 30, 30, 7
_CAMERA, _SIZE = "observation.images.front", (48, 64)
# Resolves to the seconds since the page was asked for, once the selector's match is painted.
_WHEN_PAINTED = """(selector) => new Promise((done) => {
  const look = () => document.querySelector(selector)
    ? requestAnimationFrame(() => done(performance.now() / 1000))
    : requestAnimationFrame(look);
  look();
})"""


def _write_dataset(root: Path) -> None:
    for name in ("meta/episodes", "data", f"videos/{_CAMERA}"):
        (root / name / "chunk-000").mkdir(parents=True)
    random, rows = np.random.default_rng(7), _EPISODES_PER_FILE * _FRAMES
    ramp = np.add.outer(*map(np.arange, _SIZE)).astype(np.uint8)[..., None].repeat(3, axis=2)
    video = root.with_name("shared.mp4")
    encode_pictures((ramp + np.uint8(n % 100) for n in range(rows)), video, _FPS, Video())
    for file in range(_FILES):
        index = file * rows + np.arange(rows)
        phase = random.uniform(0, 6, (_EPISODES_PER_FILE, _JOINTS)).repeat(_FRAMES, axis=0)
        angle = phase + 0.1 * (index % _FRAMES)[:, None]
        columns = {
            "observation.state": to_column((0.9 * np.sin(angle)).astype(np.float32)),
            "action": to_column((0.9 * np.sin(angle + 0.1)).astype(np.float32)),
            "timestamp": to_column((index % _FRAMES / _FPS).astype(np.float32)),
            "frame_index": to_column(index % _FRAMES),
            "episode_index": to_column(index // _FRAMES),
            "index": to_column(index),
            "task_index": to_column(index // _FRAMES % 50),
        }
        pq.write_table(table_of(columns), root / f"data/chunk-000/file-{file:03d}.parquet")
        os.link(video, root / f"videos/{_CAMERA}/chunk-000/file-{file:03d}.mp4")
    _write_meta(root)


def _write_meta(root: Path) -> None:
    tasks = [f"put object {number} into the bin" for number in range(50)]
    episodes = [
        {
            "episode_index": number,
            "length": _FRAMES,
            "tasks": [tasks[number % len(tasks)]],
            "dataset_from_index": number * _FRAMES,
            "dataset_to_index": (number + 1) * _FRAMES,
            "data/chunk_index": 0,
            "data/file_index": file,
            f"videos/{_CAMERA}/chunk_index": 0,
            f"videos/{_CAMERA}/file_index": file,
            f"videos/{_CAMERA}/from_timestamp": place * _FRAMES / _FPS,
            f"videos/{_CAMERA}/to_timestamp": (place + 1) * _FRAMES / _FPS,
        }
        for number in range(_FILES * _EPISODES_PER_FILE)
        for file, place in [divmod(number, _EPISODES_PER_FILE)]
    ]
    pq.write_table(
        pa.Table.from_pylist(episodes), root / "meta/episodes/chunk-000/file-000.parquet"
    )
    listed = [{"task_index": number, "task": task} for number, task in enumerate(tasks)]
    pq.write_table(pa.Table.from_pylist(listed), root / "meta/tasks.parquet")
    features = {
        key: {"dtype": "float32", "shape": [_JOINTS]} for key in ("observation.state", "action")
    }
    features[_CAMERA] = {"dtype": "video", "shape": [*_SIZE, 3]}
    info = {"codebase_version": "v3.0", "fps": _FPS, "features": features}
    (root / "meta/info.json").write_text(json.dumps(info))


@contextlib.contextmanager
def _serving(settings: Path) -> Iterator[str]:
    command = [*ROBOMILL, "review", "-c", str(settings), "-p", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout is not None
            yield next(w for w in server.stdout.readline().split() if "://" in w).rstrip(".")
        finally:
            server.terminate()


def _visit(browser: Browser, settings: Path) -> dict[str, float]:
    """A new server, and a browser with nothing in its cache."""
    started = time.perf_counter()
    with _serving(settings) as url, browser.new_context() as context:
        times = {"The command, until it prints the address": time.perf_counter() - started}
        page = context.new_page()
        page.goto(url, wait_until="commit")
        times["The first screen: rows, counts and histograms"] = page.evaluate(
            _WHEN_PAINTED, ".line"
        )
        pictured = "#rows:not(:has(img:not(.loaded)))"
        times["The same with all its pictures"] = page.evaluate(_WHEN_PAINTED, pictured)
        for job, action, selector in (
            (
                "Sorting by a measure",
                "[role=columnheader]:last-child button",
                "[aria-sort]:last-child",
            ),
            ("Opening an episode, until its first frame", ".line a", "#timeline[aria-valuenow]"),
        ):
            clicked = page.evaluate(
                "(s) => [performance.now() / 1000, document.querySelector(s).click()][0]", action
            )
            times[job] = page.evaluate(_WHEN_PAINTED, selector) - clicked
    return times


@click.command()
@click.option(
    "--work", type=Path, help="A folder that keeps the dataset from one call to the next."
)
@click.option("--repeats", default=5, show_default=True)
def main(work: Path | None, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        work = (work or Path(scratch)).absolute()
        if not (work / "dataset").exists():
            _write_dataset(work / "dataset")
        write_settings(settings := work / "review.yaml", work / "dataset")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        _visit(browser, settings)  # It ingests the dataset.
        visits = [_visit(browser, settings) for _ in range(repeats)]
    print("| With 10,000 episodes | Median | Slowest |\n|---|---|---|")
    for job in visits[0]:
        seconds = [visit[job] for visit in visits]
        print(f"| {job} | {statistics.median(seconds):.2f} s | {max(seconds):.2f} s |")


if __name__ == "__main__":
    main()
