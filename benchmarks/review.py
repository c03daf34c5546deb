"""Time the review page on one generated LeRobot dataset of 10,000 episodes. Needs chromium."""

import contextlib
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import click
from playwright.sync_api import Browser, sync_playwright

from benchmarks.measure import ROBOMILL, PeakMemory
from benchmarks.project import Project
from benchmarks.workloads.short_episodes import write_short_episodes

FIRST_SCREEN = "The first screen, with rows, counts and histograms"
# Resolves to the seconds since the page was asked for, once the selector's match is painted.
_WHEN_PAINTED = """(selector) => new Promise((done) => {
  const look = () => document.querySelector(selector)
    ? requestAnimationFrame(() => done(performance.now() / 1000))
    : requestAnimationFrame(look);
  look();
})"""
_CLICKS = (
    ("Sorting by a measure", "[role=columnheader]:last-child button", "[aria-sort]:last-child"),
    ("Opening an episode, until its first frame", ".line a", "#timeline[aria-valuenow]"),
)
_PATIENCE_MS = 300_000


@dataclass(frozen=True)
class Visit:
    seconds: dict[str, float]
    server_mb: float


@contextlib.contextmanager
def chromium() -> Iterator[Browser]:
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@contextlib.contextmanager
def _serving(settings: Path) -> Iterator[tuple[str, PeakMemory]]:
    command = [*ROBOMILL, "review", "-c", str(settings), "-p", "0"]
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
        PeakMemory(server.pid) as memory,
    ):
        try:
            assert server.stdout is not None
            url = next(word for word in server.stdout.readline().split() if "://" in word)
            yield url.rstrip("."), memory
        finally:
            server.terminate()


def visit(browser: Browser, settings: Path) -> Visit:
    """A new server, and a browser with nothing in its cache."""
    started = time.perf_counter()
    with _serving(settings) as (url, memory), browser.new_context() as context:
        times = {"The command, until it prints the address": time.perf_counter() - started}
        page = context.new_page()
        page.goto(url, wait_until="commit", timeout=_PATIENCE_MS)

        def when_painted(selector: str) -> float:
            return float(
                page.wait_for_function(
                    _WHEN_PAINTED, arg=selector, timeout=_PATIENCE_MS
                ).json_value()
            )

        times[FIRST_SCREEN] = when_painted(".line")
        times["The same with all its pictures"] = when_painted("#rows:not(:has(img:not(.loaded)))")
        for job, action, selector in _CLICKS:
            clicked = page.evaluate(
                "(s) => [performance.now() / 1000, document.querySelector(s).click()][0]", action
            )
            times[job] = when_painted(selector) - clicked
    return Visit(times, memory.megabytes)


@click.command()
@click.option(
    "--work", type=Path, help="A folder that keeps the dataset from one call to the next."
)
@click.option("--repeats", default=5, show_default=True)
def main(work: Path | None, repeats: int) -> None:
    with tempfile.TemporaryDirectory() as scratch, chromium() as browser:
        work = (work or Path(scratch)).absolute()
        if not (work / "dataset").exists():
            write_short_episodes(work / "dataset", 10_000)
        settings = Project(work, work / "dataset").settings
        visit(browser, settings)  # It ingests the dataset.
        visits = [visit(browser, settings).seconds for _ in range(repeats)]
    print("| With 10,000 episodes | Median | Slowest |\n|---|---|---|")
    for job in visits[0]:
        seconds = [times[job] for times in visits]
        print(f"| {job} | {statistics.median(seconds):.2f} s | {max(seconds):.2f} s |")


if __name__ == "__main__":
    main()
