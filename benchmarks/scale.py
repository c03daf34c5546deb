"""Ten times each workload, very many files, and one very long episode."""

import itertools
import json
import shutil
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

from benchmarks.compare import Row
from benchmarks.measure import ROBOMILL, Usage, measure, write_settings
from benchmarks.variants import session_variant


def scale_rows(work: Path, scratch: Path) -> Iterator[Row]:
    large = scratch / "large"
    for kind in ("video", "table"):
        for number in range(110):
            session_variant(
                work / kind / f"s{number % 11:02d}", large / f"s{number:03d}", 20 + number
            )
        yield _growth(
            f"run {kind} x10", _run(scratch, work / kind / "*"), _run(scratch, large / "*")
        )
        shutil.rmtree(large)
    large.mkdir()
    _repeat_demos(work / "libero.hdf5", large / "libero.hdf5")
    yield _growth(
        "run libero x10", _run(scratch, work / "libero.hdf5"), _run(scratch, large / "libero.hdf5")
    )
    (large / "libero.hdf5").unlink()
    for number in range(2000):
        _write_aloha(large / f"episode_{number}.hdf5", 30, (32, 32))
    yield _growth("2,000 one-episode files", None, _run(scratch, large, fps=30))
    _write_aloha(scratch / "long.hdf5", 20 * 60 * 30, (240, 320))
    yield _growth("one episode of 20 minutes", None, _run(scratch, scratch / "long.hdf5", fps=30))


def _run(scratch: Path, source: Path, fps: int | None = None) -> Usage:
    settings = scratch / "scale.yaml"
    sources = {"sessions": {"path": str(source), "fps": fps}}
    alone: dict[str, object] = {"valid_datasets": {}} if source.name == "long.hdf5" else {}
    output = write_settings(settings, source, sources=sources, **alone)
    usage = measure(*ROBOMILL, "run", "-c", settings)
    assert json.loads((output / "report/report.json").read_bytes())["passed"]
    shutil.rmtree(output)
    return usage


def _growth(job: str, once: Usage | None, tenfold: Usage) -> Row:
    used = f"{tenfold.seconds:.1f} s, {tenfold.peak_mb:.0f} MB, {tenfold.open_files} open files"
    if once is None:
        return job, used, "", "", "under 1 GB"
    return (
        job,
        used,
        f"x1 {once.seconds:.1f} s",
        f"{tenfold.seconds / once.seconds:.1f}",
        "at most 12, under 1 GB",
    )


def _repeat_demos(original: Path, target: Path) -> None:
    with h5py.File(original) as source, h5py.File(target, "w") as file:
        data = file.create_group("data")
        data.attrs.update(source["data"].attrs)
        for number, demo in zip(range(500), itertools.cycle(source["data"].values())):
            source.copy(demo, data, f"demo_{number}")
            data[f"demo_{number}/actions"][...] *= 1 - number / 1000


def _write_aloha(path: Path, frames: int, size: tuple[int, int]) -> None:
    motion = np.random.default_rng(list(path.name.encode())).uniform(-1, 1, (frames, 14))
    ramp = np.add.outer(*map(np.arange, size)).astype(np.uint8)[..., None].repeat(3, axis=2)
    with h5py.File(path, "w") as file:
        file["action"] = file["observations/qpos"] = motion.astype(np.float32)
        camera = file.create_dataset(
            "observations/images/top",
            (frames, *ramp.shape),
            "u1",
            chunks=(1, *ramp.shape),
            compression="lzf",
        )
        for frame in range(frames):
            camera[frame] = ramp + np.uint8(frame % 256)
