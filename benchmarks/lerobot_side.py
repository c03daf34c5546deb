"""Do one job in LeRobot and print its seconds, imports left out. Runs in LeRobot's environment."""

import sys
import time
from pathlib import Path

import h5py
import numpy as np
from lerobot.datasets import LeRobotDataset, aggregate, dataset_tools


def merge(sessions: Path, target: Path) -> None:
    roots = sorted(sessions.iterdir())
    aggregate.aggregate_datasets(
        [f"local/{root.name}" for root in roots], "local/all", roots, target
    )


def stats(merged: Path, _: Path) -> None:
    dataset_tools.recompute_stats(LeRobotDataset("local/all", root=merged))


def windows(merged: Path, _: Path) -> None:
    """500 random windows of two observations and sixteen actions."""
    times = [(step - 1) / 30 for step in range(16)]
    observed = ["observation.state", *(folder.name for folder in merged.glob("videos/*"))]
    offsets = {"action": times, **dict.fromkeys(observed, times[:2])}
    dataset = LeRobotDataset("local/all", root=merged, delta_timestamps=offsets, return_uint8=True)
    for row in np.random.default_rng(1).choice(len(dataset), 500).tolist():
        dataset[row]


def convert(libero: Path, target: Path) -> None:
    """Streaming encoding is the fastest mode of LeRobot's writer."""
    cameras = {
        f"observation.images.{name}": f"obs/{name}" for name in ("agentview_rgb", "eye_in_hand_rgb")
    }
    axes = ["height", "width", "channels"]
    features: dict[str, object] = {
        key: {"dtype": "video", "shape": (128, 128, 3), "names": axes} for key in cameras
    }
    for key, width in (("observation.state", 8), ("action", 7)):
        features[key] = {"dtype": "float32", "shape": (width,), "names": None}
    writer = LeRobotDataset.create(
        "local/libero",
        20,
        features,
        root=target,
        streaming_encoding=True,
        encoder_queue_maxsize=150,
    )
    with h5py.File(libero) as file:
        for number in range(len(file["data"])):
            demo = file[f"data/demo_{number}"]
            arrays = {key: np.flip(demo[name][()], axis=1).copy() for key, name in cameras.items()}
            arrays["observation.state"] = np.c_[demo["obs/ee_states"], demo["obs/gripper_states"]]
            arrays["action"] = demo["actions"][()]
            for values in zip(*arrays.values(), strict=True):
                writer.add_frame({"task": "sort", **dict(zip(arrays, values, strict=True))})
            writer.save_episode()
    writer.finalize()


if __name__ == "__main__":
    job = {job.__name__: job for job in (merge, stats, windows, convert)}[sys.argv[1]]
    started = time.perf_counter()
    job(Path(sys.argv[2]), Path(sys.argv[3]))
    print(time.perf_counter() - started)
