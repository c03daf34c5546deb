"""Read an export with the released libraries that trainers use, and print what each row shows.

This runs in the environment of `make trainers`: python -m tests.export.released FORMAT DIR
"""

import json
import sys
from pathlib import Path

import numpy as np

from tests.kit import marks


def _row(state, action, task, picture):
    return [
        np.asarray(state).tolist(),
        np.asarray(action).tolist(),
        task,
        marks.read_picture(picture),
    ]


def lerobot_v21(folder):
    from lerobot.datasets.lerobot_dataset import LeRobotDataset

    for side, root in (("train", folder), ("valid", folder / "valid/valid")):
        chunk = {"action": [step / 30 for step in range(4)]}
        dataset = LeRobotDataset("local/export", root, delta_timestamps=chunk, video_backend="pyav")
        for item in map(dataset.__getitem__, range(len(dataset))):
            picture = item["observation.images.front"].permute(1, 2, 0).numpy() * 255
            yield side, _row(item["observation.state"], item["action"][0], item["task"], picture)


def rlds(folder):
    import tensorflow_datasets as tfds

    builder = tfds.builder_from_directory(folder / "default/1.0.0")
    for side, split in (("train", "train"), ("valid", "val")):
        for episode in tfds.as_numpy(builder.as_dataset(split=split)):
            for step in episode["steps"]:
                seen, task = step["observation"], step["language_instruction"].decode()
                assert seen["clock"] == 10 + float(seen["state"][1]) / 7
                assert (seen["grid"].shape, step["is_first"]) == ((2, 3), seen["state"][1] == 0)
                yield side, _row(seen["state"], step["action"], task, seen["front"])


def robomimic(folder):
    import h5py

    with h5py.File(folder / "demos.hdf5") as file:
        for side in ("train", "valid"):
            for demo in (file["data"][name] for name in file["mask"][side]):
                columns = (
                    demo["obs/state"],
                    demo["actions"],
                    demo["task"].asstr(),
                    demo["obs/front"],
                )
                yield from (
                    (side, _row(*row)) for row in zip(*(c[()] for c in columns), strict=True)
                )


def aloha(folder):
    import h5py

    for side, root in (("train", folder), ("valid", folder / "valid/valid")):
        for path in root.glob("episode_*.hdf5"):
            with h5py.File(path) as file:
                seen = file["observations"]
                columns = seen["qpos"], file["action"], file["task"].asstr(), seen["images/front"]
                yield from (
                    (side, _row(*row)) for row in zip(*(c[()] for c in columns), strict=True)
                )


def zarr(folder):
    import zarr

    assert zarr.__version__.startswith("2.")
    for side, name in (("train", "train.zarr"), ("valid", "valid/valid.zarr")):
        root = zarr.open(str(folder / name), "r")
        columns = [root["data"][key][:] for key in ("state", "action", "task", "front")]
        assert root["meta/episode_ends"][-1] == len(columns[0])
        yield from ((side, _row(*row)) for row in zip(*columns, strict=True))


if __name__ == "__main__":
    print(json.dumps(list(globals()[sys.argv[1]](Path(sys.argv[2])))))
