"""What is particular to the formats that hold pictures instead of video."""

import logging
import shutil
from types import SimpleNamespace

import av
import h5py
import numpy as np
import pytest
import zarr

import robomill
from robomill.core.settings.exports import FORMATS
from robomill.writers.flat import FlatExporter
from robomill.writers.tfds import image_file
from tests.export.loaders import LOADERS
from tests.kit import marks
from tests.kit.formats import write_aloha
from tests.kit.lerobot import FRONT, STATE, video_file, write_lerobot
from tests.kit.oracle import assert_sound, decode, read_json, rows_of
from tests.kit.running import materialized, write_settings

DECODED = [to for to in FORMATS if to != "lerobot_v21"]
RAW = [to for to in DECODED if to != "rlds"]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return write_lerobot(tmp_path_factory.mktemp("source") / "a", cameras=[FRONT])


@pytest.mark.parametrize("to", RAW)
def test_the_raw_size_is_stated_first_and_refused_above_the_free_space(
    to, source, tmp_path, monkeypatch, caplog
):
    size = 51 * (48 * 80 * 3 + 7 * 4)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=size - 1))
    with pytest.raises(robomill.SettingsError, match=r"51 frames take 0.001 GB raw.*`image_size`"):
        robomill.export(source, tmp_path / "out", to)
    assert not (tmp_path / "out").exists()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=size))
    with caplog.at_level(logging.INFO, "robomill"):
        robomill.export(source, tmp_path / "out", to)
    assert "51 frames take 0.001 GB raw" in caplog.text


def _damage_a_picture(folder, to):
    if to == "zarr":  # A changed bit of a compressed chunk can unpack to the same pictures.
        pictures = zarr.open_array(folder / "train.zarr/data/front", mode="r+")
        pictures[40, 5, 5] = pictures[40, 5, 5] ^ 1
        return
    largest = max((p for p in folder.rglob("*") if p.is_file()), key=lambda p: p.stat().st_size)
    data = bytearray(largest.read_bytes())
    data[len(data) * 9 // 10] ^= 1
    largest.write_bytes(data)


@pytest.mark.parametrize("to", DECODED)
def test_a_picture_that_changes_on_the_disk_is_caught(to, source, tmp_path, monkeypatch):
    verify = FlatExporter.verify

    def after_damage(self):
        _damage_a_picture(self.folder, to)
        return verify(self)

    monkeypatch.setattr(FlatExporter, "verify", after_damage)
    with pytest.raises(robomill.OutputMismatch):
        robomill.export(source, tmp_path / "out", to)


@pytest.mark.parametrize("to", FORMATS)
@pytest.mark.parametrize(("dtype", "per_metre"), [("uint16", 1000), ("float32", 1)])
@pytest.mark.varied
def test_depth_keeps_its_unit_or_is_listed_as_left_out(to, dtype, per_metre, tmp_path):
    path = write_aloha(tmp_path / "episode_0.hdf5", 3)
    with h5py.File(path, "a") as file:
        count = len(file["action"])
        metres = 0.5 + np.arange(count)[:, None, None] / 10 + np.zeros((64, 64))
        file["observations/depth"] = (metres * per_metre).astype(dtype)
    done = robomill.export(path, tmp_path / "out", to, fps=30)
    again = robomill.merge(done.path, tmp_path / "again").path
    features = read_json(again / "meta/info.json")["features"]
    name = "observation.images.depth"
    if to == "lerobot_v21":
        assert (name in features, f"Left out {name}" in " ".join(done.notes)) == (False, True)
    else:
        mean = read_json(again / "meta/stats.json")[name]
        assert features[name]["info"]["depth_unit"] == {1000: "mm", 1: "m"}[per_metre]
        assert metres.min() - 0.01 < np.ravel(mean["mean"])[0] / per_metre < metres.max() + 0.01


def test_a_key_that_would_turn_a_matrix_into_a_depth_camera_is_refused(tmp_path):
    def with_grid(episode, values):
        values["grid"] = np.ones((2, 16, 16), np.float32)

    source = write_lerobot(tmp_path / "a", [2], cameras=(), columns=with_grid)
    with pytest.raises(robomill.SettingsError, match="grid is no camera"):
        robomill.export(source, tmp_path / "out", "zarr", keys={"grid": "depth_grid"})


@pytest.mark.parametrize("to", DECODED)
def test_numbers_are_rounded_only_where_trainers_need_it_and_that_is_said(to, tmp_path):
    def finer(episode, values):
        values[STATE] = values[STATE].astype(np.float64) + 1e-9
        values["is_last"] = values["states"] = np.arange(6)

    source = write_lerobot(tmp_path / "a", (6,), cameras=(), columns=finer)
    done = robomill.export(source, tmp_path / "out", to)
    is_rounded = to in ("rlds", "aloha")
    assert (f"Rounded to float32, as the trainers need: {STATE}." in done.notes) == is_rounded
    again = rows_of(robomill.merge(done.path, tmp_path / "again").path)
    assert np.array_equal(again[STATE], rows_of(source)[STATE]) != is_rounded
    assert again["is_last"].tolist() == again["states"].tolist() == list(range(6))


@pytest.mark.slow
def test_each_format_is_an_asset_and_resizes_by_itself(source, tmp_path):
    exports = {"default": {to: {"image_size": [24, 40]} for to in DECODED}}
    run = materialized(write_settings(tmp_path, {"a": str(source)}, exports=exports))
    for to in DECODED:
        assert run.assets[f"exports/{to}/default"]["frames"] == 51
        pictures = LOADERS[to](tmp_path / f"build/exports/{to}/default")["train"][1]["pictures"]
        assert np.shape(pictures["front"]) == (15, 24, 40, 3)
        assert marks.read_picture(pictures["front"][14]) == (2, 14)


@pytest.mark.parametrize("to", RAW)
def test_raw_pictures_are_exactly_the_decoded_ones(to, source, tmp_path):
    episodes = LOADERS[to](robomill.export(source, tmp_path / "out", to).path)["train"]
    videos = sorted(source.glob("videos/*/*/*.mp4"))
    wanted = [picture for video in videos for picture in decode(video)[1]]
    np.testing.assert_array_equal(
        np.concatenate([e["pictures"]["front"] for e in episodes]), wanted
    )


@pytest.mark.parametrize("to", ["rlds", "aloha"])
def test_a_frame_that_cannot_be_decoded_is_named(to, tmp_path, cli):
    source = write_lerobot(tmp_path / "a", [20], cameras=[FRONT])
    with av.open(video_file(source, 0)) as container:
        packet = list(container.demux(video=0))[7]  # No key frame, so the checks pass it over.
    with video_file(source, 0).open("r+b") as file:
        file.seek(packet.pos + 5)
        file.write(bytes([0, 1] * packet.size)[: packet.size - 5])
    done = cli("export", source, "--to", to, "-o", tmp_path / "out")
    assert (done.code, f"{FRONT} of episode 0 of a is damaged" in done.err) == (1, True)
    assert not (tmp_path / "out").exists()


def test_rlds_shards_are_bounded_and_its_stats_are_of_training(source, tmp_path):
    options = {"shard_mb": 0.025, "name": "my_arm", "valid": {"tasks": "place"}}
    root = robomill.export(source, tmp_path / "out", "rlds", **options).path / "my_arm/1.0.0"
    splits = {s["name"]: s["shardLengths"] for s in read_json(root / "dataset_info.json")["splits"]}
    assert splits == {"train": ["2"], "val": ["1", "1"]}
    assert max(path.stat().st_size for path in root.glob("*.tfrecord-*")) <= 25_000
    assert (root / "my_arm-val.tfrecord-00001-of-00002").exists()
    stats = read_json(root / "dataset_statistics.json")
    actions = np.concatenate([marks.actions(1, 12), marks.actions(3, 10)])
    np.testing.assert_allclose(stats["action"]["p99"], np.quantile(actions, 0.99, 0), atol=1e-6)
    assert (stats["num_transitions"], stats["num_trajectories"]) == (22, 2)
    assert (stats["action"]["mask"], stats["proprio"]["max"][0]) == ([True] * 3, 3)


def test_rlds_takes_what_jpeg_does_to_fine_colour_but_no_swapped_channels(tmp_path, monkeypatch):
    def red_lines(episode, frames):
        frames[:] = 0
        frames[:, ::2, :, 0] = 255
        return frames

    def swapped(picture):
        return image_file(np.ascontiguousarray(picture[..., ::-1]))

    source = write_lerobot(tmp_path / "a", [2], cameras=[FRONT], codec="png", pictures=red_lines)
    assert robomill.export(source, tmp_path / "out", "rlds").frames == 2
    monkeypatch.setattr("robomill.writers.rlds.image_file", swapped)
    with pytest.raises(robomill.OutputMismatch):
        robomill.export(source, tmp_path / "swapped", "rlds")


def test_aloha_is_padded_only_on_request_and_the_padding_is_not_read_again(source, tmp_path):
    notes = robomill.export(source, tmp_path / "out", "aloha").notes
    assert any("10 to 15 frames, and ACT's own loader needs" in note for note in notes)
    done = robomill.export(source, tmp_path / "out", "aloha", pad=True, sim=False)
    assert any("padded to 15 frames" in note and "15%" in note for note in done.notes)
    episode = LOADERS["aloha"](done.path)["train"][2]
    frames = [*range(10), *[9] * 5]
    assert episode["state"][:, 1].tolist() == frames
    assert [marks.read_picture(p)[1] for p in episode["pictures"]["front"]] == frames
    with h5py.File(done.path / "episode_2.hdf5") as file:
        assert (file.attrs["sim"], file["observations/qvel"].shape) == (False, (15, 4))
    again = robomill.merge(done.path, tmp_path / "again")
    assert (again.frames, assert_sound(again.path)) == (51, [1, 2, 3, 4])


def test_a_sources_validation_split_trains_only_under_another_rule(source, tmp_path, cli):
    out = robomill.export(source, tmp_path / "out", "robomimic", valid={"tasks": "place"}).path
    done = cli("export", out, "--to", "aloha", "-o", tmp_path / "mixed", "--valid-fraction", 0.01)
    assert "of the sources' split valid" in done.out
    done = cli("export", out, "--to", "aloha", "-o", tmp_path / "apart")
    assert "(2 train, 2 valid/valid)" in done.out
    assert "sources' split valid," not in done.out


def test_zarr_chunks_that_episodes_share_hold_both(tmp_path, monkeypatch):
    monkeypatch.setattr("robomill.writers.replay_buffer._IMAGE_CHUNK_BYTES", 4 * 48 * 80 * 3)
    monkeypatch.setenv("ROBOMILL_WORKERS", "4")
    lengths = (5, 1, 2, 9, 4, 3)
    source = write_lerobot(tmp_path / "a", lengths, cameras=[FRONT], per_file=6)
    episodes = LOADERS["zarr"](robomill.export(source, tmp_path / "out", "zarr").path)["train"]
    shown = [marks.read_picture(p) for episode in episodes for p in episode["pictures"]["front"]]
    assert shown == [(take, n) for take, count in enumerate(lengths, 1) for n in range(count)]
