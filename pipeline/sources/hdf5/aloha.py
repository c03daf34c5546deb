"""ALOHA: one episode per file."""

import re
from pathlib import Path

import h5py

from pipeline.settings import Source
from pipeline.sources.episode import Episode, Recording
from pipeline.sources.hdf5.datasets import add_datasets, datasets_under, frame_count
from pipeline.sources.parts import Parts

_STATE, _ACTION = "observations/qpos", "action"


class AlohaRecording(Recording):
    format = "ALOHA HDF5"

    def __init__(self, path: Path, source: Source, file: h5py.File) -> None:
        super().__init__(path, source)
        self._file = file
        number = re.fullmatch(r"episode_?(\d{1,9})", path.stem)
        self.numbered = number is not None
        self.numbers = [int(number[1]) if number else 0]
        self.metadata = {"sim": bool(file.attrs["sim"])} if "sim" in file.attrs else {}

    def close(self) -> None:
        self._file.close()

    def read(self, position: int) -> Episode:
        datasets = datasets_under(self._file, self.source.follow_links)
        parts = Parts(self, frame_count(datasets, self.source.action or [_ACTION]))
        if datasets.pop("compress_len", None) is not None:
            parts.leave_out("compress_len", "which only describes the stored JPEGs")
        # The recorder hands RGB to OpenCV, whose encoder takes it for BGR.
        add_datasets(
            parts, datasets, [_STATE, _ACTION, *self.source.named_keys], encoded_order="bgr"
        )
        return parts.episode(state_keys=[_STATE] * (_STATE in datasets), action_keys=[_ACTION])
