"""The files beside a table. Each video and each run of images is a camera."""

import functools
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from robomill.core.findings import Unreadable, listed
from robomill.core.fixes import SetOption, fix
from robomill.core.settings import Source
from robomill.sources.faults import concerning
from robomill.sources.files import files_of
from robomill.sources.folders.clock import is_date, rate_of
from robomill.sources.folders.file_runs import Run
from robomill.sources.formats import VIDEO_ENDINGS
from robomill.sources.images import read_images
from robomill.sources.last_observation import LEFT_OUT, fixes_for
from robomill.sources.parts import Parts
from robomill.sources.rates import round_rate
from robomill.sources.unread import kind_of
from robomill.sources.videos import Video

_ZONE_STEP = 900  # Seconds. Every time zone is a multiple of it.
_BY_ORDER = fix("If the rows and images pair up in order, go by that", SetOption("retime", True))


@dataclass
class Cameras:
    """Adds them to `parts`. `seconds` are the rows' times, by their own clock."""

    parts: Parts
    files: Mapping[str, Path]
    seconds: NDArray[np.float64] | None
    has_last: bool  # Whether the table had an observation after its last action.
    used: set[str] = field(default_factory=set)

    def add_videos(self) -> float | None:
        """Return their rate, if they have one."""
        rates, parts = set(), self.parts
        for name, path in self.files.items():
            if path.suffix.lower() in VIDEO_ENDINGS:
                self.used.add(name)
                key = _free(str(PurePosixPath(name).with_suffix("")), parts)
                if parts.is_wanted(key, as_camera=True):
                    with parts.attempting(key):
                        video = Video(path, name)
                        parts.cameras[key] = video.camera(self._video_picks(video, key))
                        rates.add(video.fps and round_rate(video.fps))
        return rates.pop() if len(rates) == 1 else None

    def add_images(self, runs: Collection[Run], named: Mapping[str, list[str]]) -> None:
        """`named` has the images that the table names for each row, which go by nothing else."""
        parts, starts = self.parts, dict[float, str]()
        for key, names in named.items():
            run = next((run for run in runs if names[0] in run.names), None)
            self.used.update(names, run.names if run else ())
            if run and set(run.names).difference(names) and parts.is_wanted(key, as_camera=True):
                parts.note(f"The images of {key} that no row names are left out.")
            if parts.is_wanted(key := _free(key, parts), as_camera=True):
                with parts.attempting(key):
                    add_image_files(parts, key, names, self.files)
        for run in [run for run in runs if run.names[0] not in self.used]:
            self.used.update(run.names)
            if parts.is_wanted(key := _free(run.key, parts), as_camera=True):
                with parts.attempting(key):
                    picked = [run.names[at] for at in self._image_picks(run, key)]
                    add_image_files(parts, key, picked, self.files)
                    starts |= {run.numbers[0]: key} if run.is_counted else {}
        if len(starts) > 1 and not parts.source.retime:
            problem = f"The images of {listed(starts.values())} start at different numbers."
            parts.report("video-shifted", problem, _BY_ORDER)

    def _pairs_up(self, count: int) -> bool:
        extra = count - self.parts.count
        fits = extra in ((0, 1) if self.parts.source.last_step == "drop" else (self.has_last,))
        if fits and extra:
            self.parts.note(LEFT_OUT)
        return fits

    def _misfit(self, count: int, held: str, remedy: str | None = None) -> Unreadable:
        rows = self.parts.count
        table = f"{rows} actions and {rows + 1} observations" if self.has_last else f"{rows} rows"
        code = "video-overrun" if count < rows + self.has_last else "video-span"
        problem = f"The table has {table}, but {held}"
        return Unreadable(code, problem, remedy, fixes=() if remedy else fixes_for(count, rows))

    def _video_picks(self, video: Video, key: str) -> NDArray[np.int64]:
        """A frame for each row, or else a video of another rate that lasts as long as the rows."""
        if self._pairs_up(video.count):
            return np.arange(self.parts.count)
        seconds = None if self.seconds is None else self.seconds - self.seconds[0]
        if seconds is not None and _lasts_as_long_at_another_rate(video, seconds, self.has_last):
            fps = round_rate(video.fps or 1)
            self.parts.note(
                f"{key} runs at {fps:g} fps. It is taken to start with the first row, "
                "and each row takes the frame that shows at its time."
            )
            shown = np.searchsorted(video.times, seconds + 0.25 / fps, side="right") - 1
            return np.maximum.accumulate(shown.clip(0))
        with concerning(file=video.name):
            raise self._misfit(video.count, f"{video.name} has {video.count} frames.")

    def _image_picks(self, run: Run, key: str) -> NDArray[np.int64]:
        count, held = len(run.names), f"{key} has {len(run.names)} images."
        if run.missing is not None:
            raise self._misfit(
                count, f"{held} Number {run.missing} is missing.", "Copy them again."
            )
        seconds = self.seconds if run.is_timed and self.parts.count > 1 else None
        if self._pairs_up(count):
            if run.is_timed and seconds is None:
                self.parts.measured_fps = rate_of(run.numbers)
            elif seconds is not None and not self.parts.source.retime:
                _compare_times(self.parts, key, run.numbers[: len(seconds)], seconds)
            return np.arange(self.parts.count)
        if seconds is not None and _are_of_one_clock(
            times := _in_zone(run.numbers, seconds), seconds
        ):
            picks = np.rint(np.interp(seconds, times, np.arange(count))).astype(np.int64)
            far = np.flatnonzero(abs(times[picks] - seconds) > 0.75 * np.median(np.diff(times)))
            if not len(far):
                self.parts.note(f"Each row takes the image of {key} that is nearest in time.")
                return picks
            held += f" By the times in their names, {len(far)} rows have none, first row {far[0]}."
        raise self._misfit(count, held)


def add_image_files(parts: Parts, key: str, names: list[str], files: Mapping[str, Path]) -> None:
    for name in (name for name in names if name not in files):
        raise Unreadable("file-missing", "The image does not exist.", file=name)
    parts.add_camera(key, functools.partial(read_images, [files[name] for name in names]))


def _in_zone(times: NDArray[np.float64], seconds: NDArray[np.float64]) -> NDArray[np.float64]:
    zone = np.rint((times[0] - seconds[0]) / _ZONE_STEP) * _ZONE_STEP
    return times - (zone if is_date(seconds[0]) else 0)


def _are_of_one_clock(times: NDArray[np.float64], seconds: NDArray[np.float64]) -> bool:
    return bool(times[0] < seconds[-1] and seconds[0] < times[-1])


def _compare_times(
    parts: Parts, key: str, times: NDArray[np.float64], seconds: NDArray[np.float64]
) -> None:
    """As many images as rows may still be other moments'. Names at another rate say nothing."""
    step, times = float(np.median(np.diff(seconds))), _in_zone(times, seconds)
    if abs(np.median(np.diff(times)) - step) < 0.1 * step:
        is_one_clock = is_date(seconds[0]) and _are_of_one_clock(times, seconds)
        apart = abs(times - seconds - (0 if is_one_clock else np.median(times - seconds)))
        if apart.max() > 2.5 * step:
            row, most = int(apart.argmax()), apart.max()
            problem = f"By its name, the image of {key} for row {row} is {most:.2g} s off."
            parts.report("video-shifted", problem, _BY_ORDER, feature=key)


def _free(key: str, parts: Parts) -> str:
    while key in parts.cameras or key in parts.columns:
        key += "_"
    return key


def _lasts_as_long_at_another_rate(
    video: Video, seconds: NDArray[np.float64], has_last: bool
) -> bool:
    rate = rate_of(seconds)
    if not (rate and video.fps) or abs(video.fps / rate - 1) < 0.1:
        return False
    return bool(abs(video.times[-1] - seconds[-1] - has_last / rate) <= 1.01 / min(rate, video.fps))


def visible_files(path: Path, source: Source) -> dict[str, Path]:
    files = files_of(path, source.follow_links)
    return {name: file for name, file in files if "/." not in f"/{name}"}


def lose_files(parts: Parts, files: Mapping[str, Path]) -> None:
    """Several files of one kind in a folder are said once, and dropped by the folder's name."""
    alike: dict[tuple[str, str], list[str]] = {}
    for name, path in files.items():
        if (kind := kind_of(name, path)) and parts.is_wanted(name):
            alike.setdefault((name.rpartition("/")[0], kind), []).append(name)
    for (folder, kind), names in alike.items():
        if folder and len(names) > 1:
            parts.lose(folder, f"a folder with several files, each {kind}")
        else:
            for name in names:
                parts.lose(name, f"which is {kind}")
