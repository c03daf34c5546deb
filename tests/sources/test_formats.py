import json
import pickle
import shutil
import struct
import sys
import zlib

import h5py
import numpy as np
import pytest

from pipeline.sources.mcap.align import align
from pipeline.video.clip import Clip
from pipeline.video.decode import clip_pictures
from pipeline.video.depth import DepthCoding
from tests.kit import formats, logs, marks
from tests.kit.formats import IMAGE, features_dict, image_file, sequence, tensor, write_rlds
from tests.kit.oracle import assert_sound, episodes_of, read_json, rows_of, tasks_of

FPS = ("--fps", 30)
SPLITS = {"train": {1: 7, 2: 9}, "val": {3: 6}}


def notes_of(merged):
    report = read_json(merged.with_name(f"{merged.name}.report") / "report.json")
    return " ".join(note for source in report["sources"].values() for note in source["notes"])


def cameras_of(merged):
    return sorted(
        folder.name.removeprefix("observation.images.") for folder in merged.glob("videos/*")
    )


class TestHdf5:
    @pytest.mark.parametrize(("libero", "task"), [(False, "Lift"), (True, "open the drawer")])
    def test_demos_come_in_number_order_and_upright(self, tmp_path, merge, libero, task):
        merged = merge(formats.write_robomimic(tmp_path / "a.data", libero=libero))
        assert assert_sound(merged) == [1, 2, 3]
        assert [(e["source_episode"], e["source_splits"]) for e in episodes_of(merged)] == [
            (0, []),
            (2, ["valid"]),
            (10, []),
        ]
        assert (set(tasks_of(merged)), read_json(merged / "meta/info.json")["fps"]) == ({task}, 20)
        assert "Dropped states" in notes_of(merged)
        assert ("flipped vertically" in notes_of(merged)) == libero

    def test_orientation_and_channel_order_can_be_stated(self, tmp_path, merge):
        path = formats.write_aloha(tmp_path / "episode_0.hdf5", 1)
        with h5py.File(path, "r+") as file:
            file["observations/images/top"][...] = file["observations/images/top"][()][
                :, ::-1, ::-1, ::-1
            ]
        assert assert_sound(
            merge(path, *FPS, "--set", "orientation=rotate_180", "--set", "channel_order=bgr")
        ) == [1]

    @pytest.mark.parametrize("jpeg", [False, True])
    def test_aloha_files_are_episodes(self, tmp_path, merge, cli, jpeg):
        for number in (0, 2, 10):
            formats.write_aloha(tmp_path / f"in/episode_{number}.hdf5", number + 1, jpeg=jpeg)
        done = cli("merge", tmp_path / "in", "-o", tmp_path / "merged")
        assert (done.code, "`fps`" in done.out) == (2, True)
        merged = merge(tmp_path / "in", *FPS, "--set", "exclude_episodes=[2]")
        assert assert_sound(merged) == [1, 11]
        assert rows_of(merged)["observation.qvel"].shape == (18, 2)

    def test_a_bad_jpeg_met_while_encoding_is_a_finding(self, tmp_path, merge, cli):
        paths = [
            formats.write_aloha(tmp_path / f"in/episode_{n}.hdf5", n + 1, jpeg=True)
            for n in range(3)
        ]
        with h5py.File(paths[1], "r+") as file:
            file["observations/images/top"][4] = 7
        done = cli("merge", tmp_path / "in", *FPS, "-o", tmp_path / "merged")
        assert (done.code, "picture-undecodable" in done.out, (tmp_path / "merged").exists()) == (
            1,
            True,
            False,
        )
        assert assert_sound(
            merge(tmp_path / "in", *FPS, "--on-invalid", "quarantine", name="other")
        ) == [1, 3]

    def test_without_obs_the_simulator_state_stands_in(self, tmp_path, merge):
        with h5py.File(tmp_path / "demo.hdf5", "w") as file:
            file["data/demo_1/actions"], file["data/demo_1/states"] = (
                marks.actions(4, 6),
                marks.states(4, 6),
            )
            file["data/demo_1/contact/left/force"], file["data/demo_1/unused"] = (
                np.ones((6, 2), "i2"),
                np.ones((6, 0)),
            )
        merged = merge(tmp_path / "demo.hdf5", *FPS)
        assert assert_sound(merged) == [4]
        assert (
            read_json(merged / "meta/info.json")["features"]["contact.left.force"]["dtype"]
            == "int16"
        )
        assert "Dropped unused" in notes_of(merged)

    def test_damage_is_named(self, tmp_path, check):
        path = formats.write_robomimic(tmp_path / "a.hdf5")
        assert check(path, "--state", "obs/nothing") == {("setting-wrong", None)}
        with h5py.File(path, "r+") as file:
            del (
                file["data/demo_0/actions"],
                file["data/demo_2/obs/agentview_image"],
                file["data/demo_10/actions"],
            )
            file["data/demo_2/obs/agentview_image"] = marks.pictures(2, 5)
            file.create_dataset("data/demo_10/actions", (8, 3), "f4", chunks=(2, 3))[:2] = 0.5
        assert check(path) == {("key-missing", 0), ("length-mismatch", 2), ("chunk-missing", 10)}
        path.write_bytes(path.read_bytes()[:5000])
        assert check(path) == {("file-truncated", None)}

    def test_links_and_cycles_are_refused(self, tmp_path, check):
        other = formats.write_robomimic(tmp_path / "other.hdf5")
        path = formats.write_robomimic(tmp_path / "a.hdf5")
        with h5py.File(path, "r+") as file:
            file["data/demo_0/secret"] = h5py.ExternalLink(str(other), "data/demo_0/actions")
            file["data/demo_2/loop"] = file["data/demo_2"]
        assert check(path) == {("path-outside", 0), ("limit-exceeded", 2)}


class TestRlds:
    @pytest.mark.parametrize("kind", ["tfrecord", "array_record"])
    def test_all_splits_are_read(self, tmp_path, merge, kind):
        if kind == "array_record":
            pytest.importorskip("array_record")
        merged = merge(write_rlds(tmp_path / "d/1.0.0", SPLITS, kind=kind).parent, *FPS)
        assert assert_sound(merged) == [1, 2, 3]
        assert [e["source_splits"] for e in episodes_of(merged)] == [["train"], ["train"], ["val"]]
        assert set(tasks_of(merged)) == {"wipe the café"}

    def test_each_position_of_a_nested_sequence_is_a_camera(self, tmp_path, merge):
        def values(take, count):
            key = "steps/observation/views/ragged"
            files = [image_file(frame) for frame in marks.pictures(take, count) for _ in range(2)]
            return {
                f"{key}_flat_values": files,
                f"{key}_row_lengths_0": np.full(count, 1),
                f"{key}_row_lengths_1": np.full(count, 2),
            }

        merged = merge(
            write_rlds(
                tmp_path / "d", SPLITS, {"views": sequence(sequence(IMAGE, 2), 1)}, values=values
            ),
            *FPS,
        )
        assert_sound(merged)
        assert cameras_of(merged) == ["views.0.0", "views.0.1"]

    def test_every_encoding_and_ragged_values(self, tmp_path, merge):
        observation = {
            "exact": tensor(dtype="float64", encoding="bytes"),
            "packed": tensor(2, 2, dtype="bool", encoding="zlib"),
            "offset": tensor(dtype="int64"),
            "contacts": sequence(tensor(2)),
            "grid": tensor(-1, -1, dtype="int32", encoding="bytes"),
        }

        def values(_, count):
            steps = np.arange(count)
            stored = {
                "exact": [struct.pack("<d", 1.7e9 + step / 4) for step in steps],
                "packed": [zlib.compress(np.eye(2, dtype=bool).tobytes())] * count,
                "offset": -steps,
                "contacts/ragged_flat_values": np.ones(2 * (steps % 3).sum()),
                "contacts/ragged_row_lengths_0": steps % 3,
                "grid/shape": np.array([[1, step % 2 + 1] for step in steps]),
                "grid/value": [np.full(step % 2 + 1, step, "<i4").tobytes() for step in steps],
            }
            return {f"steps/observation/{key}": value for key, value in stored.items()}

        source = write_rlds(tmp_path / "d", {"train": {1: 3}}, observation, values=values)
        merged = merge(source, *FPS)
        rows = rows_of(merged)
        assert rows["observation.exact"].tolist() == [1.7e9, 1.7e9 + 0.25, 1.7e9 + 0.5]
        assert (rows["observation.packed"][1].tolist(), rows["observation.offset"][2]) == (
            [[True, False], [False, True]],
            -2,
        )
        assert "Dropped steps/observation/contacts" in notes_of(merged)
        rows = rows_of(
            merge(
                source,
                *FPS,
                "--set",
                "keep=[steps/observation/contacts, steps/observation/grid]",
                name="kept",
            )
        )
        assert list(map(json.loads, rows["observation.contacts"])) == [
            [],
            [[1, 1]],
            [[1, 1], [1, 1]],
        ]
        assert list(map(json.loads, rows["observation.grid"])) == [[[0]], [[1, 1]], [[2]]]

    def test_a_dict_action_is_joined_in_the_stated_order(self, tmp_path, merge, check):
        def values(take, count):
            actions = marks.actions(take, count)
            return {
                "steps/action": None,
                "steps/action/move": actions[:, :2],
                "steps/action/grip": actions[:, 2],
            }

        source = write_rlds(
            tmp_path / "d",
            {"train": {1: 5}},
            action=features_dict(grip=tensor(), move=tensor(2)),
            values=values,
        )
        assert check(source) == {("setting-needed", None)}
        merged = merge(
            source, *FPS, "--action", "steps/action/move", "--action", "steps/action/grip"
        )
        np.testing.assert_array_equal(rows_of(merged)["action"], marks.actions(1, 5))
        assert read_json(merged / "meta/info.json")["features"]["action"]["names"] == [
            "move_0",
            "move_1",
            "grip",
        ]

    def test_the_filler_action_at_the_end_is_left_out(self, tmp_path, merge):
        def values(take, count):
            return {
                "steps/action": marks.actions(take, count)
                * (np.arange(count) < count - (take == 1))[:, None]
            }

        source = write_rlds(tmp_path / "d", {"train": {1: 7, 2: 9}}, values=values)
        merged = merge(source, *FPS)
        assert_sound(merged)
        assert ([e["length"] for e in episodes_of(merged)], "last step" in notes_of(merged)) == (
            [6, 9],
            True,
        )
        assert [
            e["length"] for e in episodes_of(merge(source, *FPS, "--set", "last_step=keep"))
        ] == [7, 9]

    @pytest.mark.parametrize(("dtype", "per_metre"), [("uint16", 1000), ("float32", 1)])
    def test_depth_keeps_its_values_through_two_merges(self, tmp_path, merge, dtype, per_metre):
        depth = (np.linspace(0.3, 3, 48 * 80).reshape(48, 80) * per_metre).astype(dtype)
        stored = image_file(depth if dtype == "uint16" else depth.view(np.uint8).reshape(48, 80, 4))
        declared = {
            "depth": {"image": {"dtype": dtype, "shape": {"dimensions": ["48", "80", "1"]}}}
        }
        source = write_rlds(
            tmp_path / "d",
            SPLITS,
            declared,
            values=lambda _, n: {"steps/observation/depth": [stored] * n},
        )
        merged = merge(merge(source, *FPS), name="again")
        info = read_json(merged / "meta/info.json")["features"]["observation.images.depth"]["info"]
        codes = next(clip_pictures(Clip(next(merged.glob("videos/*/*/*")), 8, 1)))
        assert (info["is_depth_map"], info["video.pix_fmt"]) == (True, "gray12le")
        np.testing.assert_allclose(
            DepthCoding.from_info(info).from_codes(codes), depth, atol=0.002 * per_metre
        )

    def test_damage_is_named(self, tmp_path, check):
        source = write_rlds(tmp_path / "d", SPLITS)
        shard = source / "d-train.tfrecord-00000-of-00001"
        data = shard.read_bytes()
        shard.write_bytes(data[:-50])
        assert check(source) == {("file-truncated", 1)}
        shard.write_bytes(data[:100] + bytes([data[100] ^ 1]) + data[101:])
        assert check(source) == {("checksum", 0)}
        huge = struct.pack("<Q", 2**40)
        shard.write_bytes(huge + formats.checksum(huge))
        assert check(source) == {("limit-exceeded", 0), ("limit-exceeded", 1)}
        deep = tensor()
        for _ in range(40):
            deep = sequence(deep)
        assert check(write_rlds(tmp_path / "deep", SPLITS, {"x": deep})) == {
            ("limit-exceeded", None)
        }


class TestZarr:
    @pytest.mark.parametrize("form", ["folder", "0..1", "zip", "zipped folder"])
    def test_replay_buffers(self, tmp_path, merge, form):
        path = formats.write_replay_buffer(
            tmp_path / "in/b.zarr", scale=1 / 255 if form == "0..1" else 1
        )
        if "zip" in form:
            path = shutil.make_archive(
                tmp_path / "b.zarr", "zip", path if form == "zip" else path.parent
            )
        assert assert_sound(merge(path, *FPS)) == [1, 2, 3]

    def test_jpeg_xl(self, tmp_path, merge):
        codecs = pytest.importorskip("imagecodecs.numcodecs")
        codecs.register_codecs(verbose=False)
        options = {"compressors": codecs.Jpegxl(level=99), "chunks": (1, *marks.SIZE, 3)}
        assert assert_sound(
            merge(formats.write_replay_buffer(tmp_path / "b.zarr", **options), *FPS)
        ) == [1, 2, 3]

    def test_missing_chunks_are_findings_not_zeros(self, tmp_path, check):
        path = formats.write_replay_buffer(tmp_path / "b.zarr")
        (path / "data/img/0.0.0.0").unlink()
        (path / "data/action/3.0").unlink()
        assert check(path) == {("chunk-missing", 0), ("chunk-missing", 2)}
        assert check(path, "--set", "allow_missing_chunks=true") == set()

    def test_pickles_are_never_loaded_and_unknown_codecs_are_named(self, tmp_path, check):
        class Trap:
            def __reduce__(self):
                return open, (str(tmp_path / "unpickled"), "w")

        path = formats.write_replay_buffer(tmp_path / "b.zarr")
        extra = shutil.copytree(path / "data/action", path / "data/extra")
        described = read_json(extra / ".zarray")
        (extra / "0.0").write_bytes(pickle.dumps(Trap()))
        (extra / ".zarray").write_text(json.dumps(described | {"compressor": {"id": "pickle"}}))
        assert check(path) == set()
        assert {code for code, _ in check(path, "--state", "data/extra")} == {"unknown-codec"}
        assert not (tmp_path / "unpickled").exists()
        (extra / ".zarray").write_text(json.dumps(described | {"compressor": {"id": "homemade"}}))
        assert {code for code, _ in check(path)} == {"unknown-codec"}
        assert check(path, "--drop", "extra") == set()

    @pytest.mark.filterwarnings("ignore:.*Zarr V3")
    def test_egoverse_padding_is_cut_and_annotations_are_tasks(self, tmp_path, merge):
        for take in (1, 2):
            formats.write_egoverse(tmp_path / f"in/2026-01-0{take}", take, 6)
        merged = merge(tmp_path / "in")
        assert assert_sound(merged) == [1, 2]
        assert tasks_of(merged) == (["reach"] * 3 + ["lift"] * 2 + ["tidy"]) * 2
        assert [e["source_episode"] for e in episodes_of(merged)] == [0, 1]


class TestMcap:
    def test_ros2_joints_are_matched_by_name(self, tmp_path, merge):
        for take in (1, 2):
            logs.write_ros2(tmp_path / f"in/run{take}.mcap", take)
        merged = merge(tmp_path / "in", *FPS, "--set", "keep=['/joint_states:velocity']")
        assert (assert_sound(merged), cameras_of(merged)) == ([1, 2], ["front", "wrist"])
        rows = rows_of(merged)
        np.testing.assert_array_equal(rows["action"][:12], marks.actions(1, 12))
        assert rows["joint_states.velocity"][:12, 0].tolist() == list(range(12))
        assert set(tasks_of(merged)) == {"fold"}

    def test_a_bag_in_parts_is_one_episode_and_can_be_resampled(self, tmp_path, merge):
        logs.write_ros2(tmp_path / "bag/bag_0.mcap", 1, 6)
        logs.write_ros2(tmp_path / "bag/bag_1.mcap", 1, 13, first_frame=6)
        (tmp_path / "bag/metadata.yaml").write_text("rosbag2_bagfile_information: {}")
        merged = merge(tmp_path / "bag", "--fps", 10)
        assert_sound(merged)
        assert rows_of(merged)["observation.state"][:, 1].tolist() == [0, 3, 6, 9, 12]

    def test_h264_starts_at_its_first_key_frame(self, tmp_path, merge):
        merged = merge(logs.write_foxglove(tmp_path / "a.mcap", 3), *FPS)
        assert assert_sound(merged) == [3]
        assert rows_of(merged)["observation.state"][:, 1].tolist() == list(range(5, 15))

    def test_damage_is_named(self, tmp_path, check):
        path = logs.write_ros2(tmp_path / "a.mcap", 1, 20, silent=range(5, 12))
        assert check(path, *FPS) == {("stale-value", 0)}
        assert check(path, *FPS, "--set", "max_staleness=0.5") == set()
        assert check(path, "--action", "/nothing") == {("setting-wrong", None)}
        assert check(logs.write_ros2(tmp_path / "b.mcap", 1, encoding="bayer")) == {
            ("unknown-codec", 0)
        }
        path.write_bytes(path.read_bytes()[:-100])
        assert check(path) == {("file-truncated", None)}

    def test_a_missing_extra_is_named(self, tmp_path, cli, monkeypatch):
        path = logs.write_ros2(tmp_path / "a.mcap", 1)
        for name in [name for name in sys.modules if name.startswith("pipeline.sources.mcap.")]:
            monkeypatch.delitem(sys.modules, name)
        monkeypatch.setitem(sys.modules, "mcap.reader", None)
        assert "pip install '.[mcap]'" in cli("check", path).out

    @pytest.mark.parametrize("seed", range(30))
    def test_a_state_is_the_latest_and_never_from_the_future(self, seed):
        chance = np.random.default_rng(seed)

        def clock(hz):
            return np.sort(
                (
                    1.7e18
                    + (
                        np.arange(3 * hz) / hz
                        + chance.uniform(0, 0.1)
                        + chance.uniform(0, 0.003, 3 * hz)
                    )
                    * 1e9
                ).astype(int)
            )

        streams = {"camera": clock(30), "state": clock(int(chance.integers(20, 200)))}
        aligned = align(streams, {"state"}, chance.choice([10, 29.97, 30]), 0.1)
        assert not [finding for finding in aligned.findings if finding.is_error]
        for time, pick in zip(
            streams["camera"][aligned.picks["camera"]], aligned.picks["state"], strict=True
        ):
            assert streams["state"][pick] == max(t for t in streams["state"] if t <= time)


@pytest.mark.parametrize(
    ("name", "content", "code"),
    [
        ("a/meta_data/info.json", "{}", "unsupported-format"),
        ("a/meta/info.json", "{", "unreadable"),
        ("a/x.hdf5", "", "empty-recording"),
        ("a/x.txt", "hello", "unsupported-format"),
    ],
)
def test_what_is_no_recording_gets_a_finding(tmp_path, check, name, content, code):
    (tmp_path / name).parent.mkdir(parents=True)
    (tmp_path / name).write_text(content)
    assert check(tmp_path / "a") == {(code, None)}
