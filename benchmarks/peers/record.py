"""Record the originals of the workloads in FOLDER, the sessions with LeRobot's own writer.

video/s00    8 episodes of 450 frames, two 480x640 AV1 cameras
table/s00    400 episodes of 250 frames, 14 values of state and of action
libero.hdf5  50 demos of 150 frames, two 128x128 cameras
"""

import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from lerobot.datasets import LeRobotDataset
from lerobot.datasets.aggregate import aggregate_datasets

from benchmarks.workloads.hdf5 import write_libero
from benchmarks.workloads.scene import motion, view
from benchmarks.workloads.sessions import write_session

_CAMERAS, _SIZE = ("observation.images.front", "observation.images.wrist"), (480, 640)
# The writer is slow, so it records an eighth of a session, and the rest are variants of that.
_PARTS = range(200, 208)


def _record(root: Path, episodes: int, frames: int, joints: int, cameras: Sequence[str]) -> None:
    vector = {"dtype": "float32", "shape": (joints,), "names": None}
    video = {"dtype": "video", "shape": (*_SIZE, 3), "names": ["height", "width", "channels"]}
    features = {"observation.state": vector, "action": vector} | dict.fromkeys(cameras, video)
    streaming = {"streaming_encoding": True, "encoder_queue_maxsize": frames} if cameras else {}
    writer = LeRobotDataset.create("local/part", 30, features, root=root, **streaming)
    for episode in range(episodes):
        way = motion(episode, frames + 1, joints)
        for frame in range(frames):
            row = {"observation.state": way[frame], "action": way[frame + 1], "task": "sort"}
            views = {key: view(frame + 450 * at, *_SIZE) for at, key in enumerate(cameras)}
            writer.add_frame(row | views)
        writer.save_episode()
    writer.finalize()


def _record_session(
    root: Path, episodes: int, frames: int, joints: int, cameras: Sequence[str] = ()
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        _record(original := Path(scratch, "part"), episodes // len(_PARTS), frames, joints, cameras)
        parts = [write_session(original, Path(scratch), number) for number in _PARTS]
        aggregate_datasets([f"local/{part.name}" for part in parts], "local/session", parts, root)


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    _record_session(folder / "video/s00", 8, 450, 6, _CAMERAS)
    _record_session(folder / "table/s00", 400, 250, 14)
    write_libero(folder / "libero.hdf5")
