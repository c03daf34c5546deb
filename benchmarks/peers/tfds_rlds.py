"""Write a LIBERO file as RLDS with a builder of TensorFlow Datasets: FILE TARGET."""

import sys
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np
import tensorflow_datasets as tfds

from benchmarks.workloads.hdf5 import LIBERO_CAMERAS, LIBERO_SIZE

Examples = Iterator[tuple[str, dict[str, Any]]]


class Libero(tfds.core.GeneratorBasedBuilder):  # type: ignore[misc]
    """The features of robomill's export, with pictures as JPEG of the same quality."""

    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, file: str, data_dir: str) -> None:
        self.file = file
        super().__init__(data_dir=data_dir)

    def _info(self) -> Any:
        picture = tfds.features.Image(shape=(*LIBERO_SIZE, 3), encoding_format="jpeg")
        state = tfds.features.Tensor(shape=(8,), dtype=np.float32)
        step = {
            "observation": {"state": state, **dict.fromkeys(LIBERO_CAMERAS, picture)},
            "action": tfds.features.Tensor(shape=(7,), dtype=np.float32),
            "language_instruction": tfds.features.Text(),
            **dict.fromkeys(("reward", "discount"), np.float32),
            **dict.fromkeys(("is_first", "is_last", "is_terminal"), np.bool_),
        }
        features = tfds.features.FeaturesDict({"steps": tfds.features.Dataset(step)})
        return self.dataset_info_from_configs(features=features)

    def _split_generators(self, dl_manager: object) -> dict[str, Examples]:
        return {"train": self._generate_examples()}

    def _generate_examples(self) -> Examples:
        with h5py.File(self.file) as file:
            for name, demo in file["data"].items():
                yield name, {"steps": _steps(demo)}


def _steps(demo: h5py.Group) -> list[dict[str, Any]]:
    seen = {camera: demo[f"obs/{camera}"][()][:, ::-1] for camera in LIBERO_CAMERAS}
    seen["state"] = np.c_[demo["obs/ee_states"], demo["obs/gripper_states"]].astype(np.float32)
    actions = demo["actions"][()].astype(np.float32)
    return [
        {
            "observation": {key: values[frame] for key, values in seen.items()},
            "action": action,
            "language_instruction": "sort",
            "reward": 0.0,
            "discount": 1.0,
            "is_first": frame == 0,
            **dict.fromkeys(("is_last", "is_terminal"), frame == len(actions) - 1),
        }
        for frame, action in enumerate(actions)
    ]


if __name__ == "__main__":
    local = tfds.download.DownloadConfig(try_download_gcs=False)
    Libero(sys.argv[1], sys.argv[2]).download_and_prepare(download_config=local)
