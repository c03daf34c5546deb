"""Cut or flip bytes of each kind of file. A reader may refuse the result, but never crash."""

import random

import numpy as np
import pyarrow.parquet as pq
import pytest

from tests.kit import marks
from tests.kit.every_format import WRITERS, contents

ATTEMPTS = 24
DAMAGED = [
    ("LeRobot 3", "data/chunk-000/file-000.parquet"),
    ("LeRobot 3", "meta/episodes/chunk-000/file-000.parquet"),
    ("LeRobot 2", "meta/episodes.jsonl"),
    ("LeRobot images", "data/chunk-000/file-000.parquet"),
    ("robomimic", "a.hdf5"),
    ("ALOHA", "a.hdf5"),
    ("replay buffer", "a.zarr/data/action/*0"),
    ("RLDS", "a/*train*"),
    ("MCAP", "a.mcap"),
    ("Foxglove", "a.mcap"),
    ("ROS 1", "a.bag"),
    ("SQLite", "a/a.db3"),
    ("SQLite", "a/metadata.yaml"),
    ("zstd", "a/a.db3.zstd"),
    ("JSON log", "a.mcap"),
    ("ManiSkill", "a.json"),
    ("DROID", "recordings/MP4/17.mp4"),
    ("RoboTwin", "instructions/episode1.json"),
    ("real robot", "videos/0/0.mp4"),
    ("Unitree", "data.json"),
    ("CSV", "a.csv"),
    ("JSON Lines", "a.jsonl"),
    ("Parquet", "a.parquet"),
    ("NPZ", "a.npz"),
    ("CSV", "top/2.png"),
    ("AVI", "a.avi"),
    ("Matroska", "a.mkv"),
]


@pytest.mark.parametrize(("kind", "name"), DAMAGED)
@pytest.mark.varied
def test_damage_gives_a_finding_and_a_cut_never_shortens_an_episode(tmp_path, kind, name):
    path = WRITERS[kind](tmp_path)
    file = min(tmp_path.glob(name))
    sound, whole, chance = contents(path), file.read_bytes(), random.Random(kind + name)
    assert sound
    refused = 0
    for attempt in range(ATTEMPTS):
        data, is_cut = bytearray(whole), attempt % 3 == 0
        if is_cut:
            del data[chance.randrange(len(data)) :]
        else:
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        file.write_bytes(data)
        found = contents(path)
        refused += found is None
        if found and name.endswith(".png"):  # A PNG has checksums.
            assert found == sound, attempt
        elif found and is_cut:
            lengths = [[len(rows["action"]) for rows, _ in own] for own in (found, sound)]
            assert lengths[0] == lengths[1], attempt
    assert refused


def flip(file, place):
    data = bytearray(file.read_bytes())
    data[place] ^= 1
    file.write_bytes(data)


@pytest.mark.parametrize(("kind", "name"), [DAMAGED[0], ("Parquet", "a.parquet")])
def test_a_parquet_page_must_fit_its_checksum(tmp_path, kind, name):
    path, file = WRITERS[kind](tmp_path), tmp_path / name
    plain = {"compression": "none", "use_dictionary": False, "write_page_checksum": True}
    pq.write_table(pq.read_table(file), file, **plain)
    assert contents(path)
    group = pq.read_metadata(file).row_group(0)
    columns = map(group.column, range(group.num_columns))
    column = next(own for own in columns if own.path_in_schema.startswith(("action", "cmd")))
    size = {"FLOAT": 4, "DOUBLE": 8}[column.physical_type]
    flip(file, column.data_page_offset + column.total_compressed_size - size)
    assert contents(path) is None


def test_images_in_an_npz_file_must_fit_its_checksum_though_the_last_is_left_out(tmp_path):
    images = np.random.default_rng(0).integers(0, 256, (5, 64, 64, 3), np.uint8)
    file = tmp_path / "a.npz"
    np.savez(file, action=marks.actions(1, 4), state=marks.states(1, 5), front=images)
    assert contents(tmp_path)
    flip(file, file.read_bytes().index(images[2].tobytes()))
    assert contents(tmp_path) is None
