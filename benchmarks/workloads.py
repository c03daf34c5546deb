"""Generate the workloads with LeRobot's own writer. Runs in LeRobot's environment.

video/s00..s10  8 episodes of 450 frames each, two 480x640 AV1 cameras
table/s00..s10  400 episodes of 250 frames each, 14 values of state and of action
libero.hdf5     50 demos of 150 frames, two 128x128 cameras
"""

import json
import sys
from pathlib import Path

import h5py
import numpy as np
from lerobot.datasets import LeRobotDataset
from numpy.typing import NDArray

from benchmarks.variants import session_variant

_RANDOM = np.random.default_rng(7)
_MOSAIC = np.kron(_RANDOM.integers(256, size=(30, 300, 3)), np.ones((8, 8, 1))).astype(np.uint8)


def _motion(frames: int, joints: int) -> NDArray[np.float32]:
    phase, speed = _RANDOM.uniform(0, 6, joints), _RANDOM.uniform(0.03, 0.12, joints)
    return (0.9 * np.sin(phase + np.outer(np.arange(frames), speed))).astype(np.float32)


def _view(step: int, height: int, width: int) -> NDArray[np.uint8]:
    """A plain wall over a sliding mosaic, which costs about the bits of a real camera."""
    picture = np.full((height, width, 3), 120 + step % 60, np.uint8)
    rows = height // 4
    picture[-rows:] = np.roll(_MOSAIC[:rows], -3 * step, axis=1)[:, :width]
    return picture


def _record(root: Path, episodes: int, frames: int, joints: int, cameras: list[str]) -> None:
    shapes = dict.fromkeys(("observation.state", "action"), ("float32", (joints,), None))
    axes = ["height", "width", "channels"]
    features: dict[str, object] = {
        key: dict(zip(("dtype", "shape", "names"), spec, strict=True))
        for key, spec in shapes.items()
    }
    features |= {key: {"dtype": "video", "shape": (480, 640, 3), "names": axes} for key in cameras}
    streaming = {"streaming_encoding": True, "encoder_queue_maxsize": frames} if cameras else {}
    writer = LeRobotDataset.create("local/bench", 30, features, root=root, **streaming)
    for episode in range(episodes):
        path = _motion(frames + 1, joints)
        for frame in range(frames):
            views = {
                key: _view(frame + 211 * (episode + 9 * n), 480, 640)
                for n, key in enumerate(cameras)
            }
            writer.add_frame(
                {
                    "observation.state": path[frame],
                    "action": path[frame + 1],
                    "task": "sort",
                    **views,
                }
            )
        writer.save_episode()
    writer.finalize()


def _write_libero(path: Path) -> None:
    with h5py.File(path, "w") as file:
        file.create_group("data").attrs.update(
            env_args=json.dumps({"env_kwargs": {"control_freq": 20}}),
            problem_info=json.dumps({"language_instruction": "sort"}),
            macros_image_convention="opengl",
        )
        for number in range(50):
            arrays: dict[str, NDArray[np.generic]] = {"actions": _motion(150, 7)}
            arrays |= {"obs/ee_states": _motion(150, 6), "obs/gripper_states": _motion(150, 2)}
            for n, camera in enumerate(("agentview_rgb", "eye_in_hand_rgb")):
                views = [_view(frame + 211 * (number + 9 * n), 128, 128) for frame in range(150)]
                arrays[f"obs/{camera}"] = np.stack(views)[:, ::-1]
            file.create_group(f"data/demo_{number}").update(arrays)


def write_workloads(folder: Path) -> None:
    _record(
        folder / "video/s00", 8, 450, 6, ["observation.images.front", "observation.images.wrist"]
    )
    _record(folder / "table/s00", 400, 250, 14, [])
    for kind in ("video", "table"):
        for number in range(1, 11):
            session_variant(
                folder / kind / "s00", folder / kind / f"s{number:02d}", number, link=False
            )
    _write_libero(folder / "libero.hdf5")


if __name__ == "__main__":
    write_workloads(Path(sys.argv[1]))
