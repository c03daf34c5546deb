import errno
import json

import h5py
import numpy as np
import pytest

from robomill.core.columns import to_numpy
from robomill.core.settings import Source
from robomill.sources.formats import open_recording, telling_name
from tests.kit import formats, marks
from tests.kit.formats import image_file
from tests.kit.oracle import assert_sound, episodes_of, read_json, rows_of, tasks_of
from tests.kit.reading import FPS, findings_of, notes_of, read_all, unread_in


@pytest.mark.parametrize(("libero", "task"), [(False, "Lift"), (True, "open the drawer")])
def test_demos_come_in_number_order_and_upright(tmp_path, merge, libero, task):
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


def test_orientation_and_channel_order_can_be_stated(tmp_path, merge):
    path = formats.write_aloha(tmp_path / "episode_0.hdf5", 1)
    with h5py.File(path, "r+") as file:
        file["observations/images/top"][...] = file["observations/images/top"][()][
            :, ::-1, ::-1, ::-1
        ]
    assert assert_sound(
        merge(path, *FPS, "--set", "orientation=rotate_180", "--set", "channel_order=bgr")
    ) == [1]


@pytest.mark.parametrize("jpeg", [False, True])
def test_aloha_files_are_episodes(tmp_path, merge, cli, jpeg):
    for number in (0, 2, 10):
        formats.write_aloha(tmp_path / f"in/episode_{number}.hdf5", number + 1, jpeg=jpeg)
    done = cli("merge", tmp_path / "in", "-o", tmp_path / "merged")
    assert (done.code, "--fps" in done.out) == (2, True)
    merged = merge(tmp_path / "in", *FPS, "--set", "exclude_episodes=[2]")
    assert assert_sound(merged) == [1, 11]
    assert rows_of(merged)["observation.qvel"].shape == (18, 2)


def test_a_bad_jpeg_met_while_encoding_is_a_finding(tmp_path, merge, cli):
    paths = [
        formats.write_aloha(tmp_path / f"in/episode_{n}.hdf5", n + 1, jpeg=True) for n in range(3)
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


def test_without_obs_the_simulator_state_stands_in(tmp_path, merge):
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
        read_json(merged / "meta/info.json")["features"]["contact.left.force"]["dtype"] == "int16"
    )
    assert "Dropped unused" in notes_of(merged)


def test_damage_is_named(tmp_path, check):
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


def test_links_and_cycles_are_refused(tmp_path, check):
    other = formats.write_robomimic(tmp_path / "other.hdf5")
    path = formats.write_robomimic(tmp_path / "a.hdf5")
    with h5py.File(path, "r+") as file:
        file["data/demo_0/secret"] = h5py.ExternalLink(str(other), "data/demo_0/actions")
        file["data/demo_2/loop"] = file["data/demo_2"]
    assert check(path) == {("path-outside", 0), ("limit-exceeded", 2)}


def write_isaac(path, obs, environment=None):
    """The scene is stored after each action, so one frame ahead of the observation."""
    steps = {"sim_args": {"dt": 0.0083333, "decimation": 4}}
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps(steps if environment is None else environment)
        for number in range(2):
            demo, scene = data.create_group(f"demo_{number}"), marks.states(number + 1, 7)
            demo.attrs["success"] = number == 0
            demo["actions"] = marks.actions(number + 1, 6)
            demo["states/articulation/robot/joint_position"] = scene[1:]
            demo["initial_state/articulation/robot/joint_position"] = scene[:1]
            if obs:
                demo[obs] = scene[:-1]
    return path


@pytest.mark.parametrize("obs", ["obs", "obs/joint_pos", "obs/unusual", None])
def test_isaac_labs_state_is_the_one_before_the_action(tmp_path, obs):
    episodes = read_all(write_isaac(tmp_path / "a.hdf5", obs))
    np.testing.assert_array_equal(
        to_numpy(episodes[1].rows["observation.state"]), marks.states(2, 6)
    )
    assert [(e.fps, e.success) for e in episodes] == [(30, True), (30, False)]


def test_isaac_labs_later_states_are_never_the_default(tmp_path, cli):
    path = write_isaac(tmp_path / "a.hdf5", None, environment={})
    assert [f["episode"] for f in findings_of(cli, path, "episode-failed")] == [1]
    with h5py.File(path, "r+") as file:
        del file["data/demo_0/initial_state"]
    assert "observation.state" not in read_all(path)[0].rows.column_names


@pytest.mark.parametrize(
    ("group", "marked"), [("observations/images/", False), ("", False), ("", True)]
)
def test_jpegs_without_alohas_marks_keep_their_colours(tmp_path, merge, group, marked):
    with h5py.File(tmp_path / "take.hdf5", "w") as file:
        file.attrs["compress"] = marked
        file["action"], file["observations/qpos"] = marks.actions(1, 5), marks.states(1, 5)
        camera = file.create_dataset(f"{group}cam", (5,), h5py.vlen_dtype("u1"))
        for frame, picture in enumerate(marks.pictures(1, 5)):
            camera[frame] = np.frombuffer(image_file(picture, "JPEG"), "u1")
    assert assert_sound(merge(tmp_path / "take.hdf5", *FPS)) == [1]


@pytest.mark.parametrize(("simulated", "turn"), [(True, "flip_vertical"), (False, "as_stored")])
def test_liberos_camera_name_alone_flips_nothing(tmp_path, simulated, turn):
    path = formats.write_robomimic(tmp_path / "a.hdf5", ((0, 5), (1, 5)), libero=True)
    with h5py.File(path, "r+") as file:
        file["data"].attrs.clear()
        if not simulated:
            del file["data/demo_0/states"]
    assert [camera.orientation for camera in read_all(path)[0].cameras.values()] == [turn]


def test_liberos_depth_is_not_taken_for_metres(tmp_path, cli):
    path = formats.write_robomimic(tmp_path / "a.hdf5", libero=True)
    with h5py.File(path, "r+") as file:
        file["data/demo_0/obs/agentview_depth"] = np.full((9, *marks.SIZE, 1), 0.98, "f4")
    assert unread_in(cli, path) == ["obs/agentview_depth"]


@pytest.mark.parametrize(
    ("key", "value", "success"),
    [
        ("@success", "False", False),
        ("@is_success", np.int8(1), True),
        ("@failure", True, False),
        ("@failure", False, None),
        ("@success", 0.5, None),
        ("@outcome", "failed", False),
        ("@ep_meta", '{"success": false}', False),
        ("success", False, False),
        ("success", [[False]], False),
        ("success", np.arange(9) == 8, True),
        ("success", np.arange(9) == 4, None),
        ("infos/success", np.zeros((9, 1)), False),
        ("obs/subtask_terms/success", np.zeros(9), None),
        ("rewards", np.zeros(9), None),
    ],
)
def test_success_is_what_the_demo_says(tmp_path, key, value, success):
    path = formats.write_robomimic(tmp_path / "a.hdf5")
    with h5py.File(path, "r+") as file:
        demo = file["data/demo_0"]
        (demo.attrs if key.startswith("@") else demo)[key.lstrip("@")] = value
    assert [episode.success for episode in read_all(path)] == [success, None, None]


def test_masks_tell_of_success_and_can_be_chosen(tmp_path, check):
    path = formats.write_robomimic(tmp_path / "a.hdf5")
    with h5py.File(path, "r+") as file:
        file["mask/failed"], file["mask/successful"] = [b"demo_0"], [b"demo_10"]
    assert [episode.success for episode in read_all(path)] == [False, None, True]
    assert [len(episode.rows) for episode in read_all(path, splits=["valid", "failed"])] == [9, 12]
    assert check(path, "--set", "splits=[test]") == {("setting-wrong", None)}


def test_attributes_are_plain_bounded_and_can_be_the_task(tmp_path):
    path = formats.write_aloha(tmp_path / "a.hdf5", 1)
    with h5py.File(path, "r+") as file:
        file.attrs.update(weight=[1.5, np.nan], who=np.bytes_("Zoë".encode()), long="x" * 9000)
        file.attrs.update(model_file="<mujoco/>", nothing=h5py.Empty("f4"))
        file["action"].attrs["unit"] = "rad"
        file["goal"], file["pose"] = "stack", np.eye(2)
    (episode,) = read_all(path, task_key="who", keep=["goal"])
    assert episode.metadata == {
        "sim": False,
        "compress": False,
        "weight": [1.5, None],
        "who": "Zoë",
        "action@unit": "rad",
        "goal": "stack",
        "pose": [[1, 0], [0, 1]],
    }
    assert all(f"Dropped {key}" in str(episode.notes) for key in ("model_file", "long", "nothing"))
    assert (episode.rows["task"][8].as_py(), episode.rows["goal"][8].as_py()) == ("Zoë", "stack")
    with h5py.File(path, "r+") as file:
        file.attrs.update({f"text{n}": "x" * 7000 for n in range(8)} | {"was_successful": False})
    (episode,) = read_all(path)
    assert (len(json.dumps(episode.metadata)) < 33_000, episode.success) == (True, False)


def test_what_is_not_read_is_a_warning_until_it_is_dropped(tmp_path, cli):
    path = formats.write_robomimic(tmp_path / "a.hdf5")
    with h5py.File(path, "r+") as file:
        file["more/demo_0/actions"] = file["data/scores"] = file["mask/numbers"] = np.arange(3)
        file["data/demo_0/force"] = np.ones((40, 6))
        file["data/demo_0/next_obs/touch"] = np.ones((9, 2))
        file["data/demo_0/next_obs/agentview_image"] = marks.pictures(1, 9)
        file["data/demo_0/pairs"] = np.zeros(9, "f4,i4")
    lost = ["data/scores", "force", "mask/numbers", "more", "next_obs/touch", "pairs"]
    assert unread_in(cli, path) == lost
    assert unread_in(cli, path, drop=lost) == []
    for key in ("more", "pairs"):
        (refusal,) = findings_of(cli, path, "setting-wrong", keep=[key])
        assert f"nothing is read of {key}" in refusal["problem"]


def test_keep_carries_a_whole_group(tmp_path, merge):
    path = write_isaac(tmp_path / "a.hdf5", "obs/joint_pos")
    with h5py.File(path, "r+") as file:
        for demo in file["data"].values():
            demo["next_obs/joint_pos"] = demo["next_obs/other"] = np.ones((6, 4))
    keep = "keep=[next_obs, states, initial_state]"
    rows = rows_of(merge(path, "--set", keep, "--drop", "next_obs/other"))
    joints = "articulation.robot.joint_position"
    assert rows[f"states.{joints}"][:6, 1].tolist() == [1, 2, 3, 4, 5, 6]
    assert rows[f"initial_state.{joints}"][6].tolist() == marks.states(2, 1)[0].tolist()
    assert ("next_obs.joint_pos" in rows, "next_obs.other" in rows) == (True, False)


@pytest.mark.parametrize(
    "settings",
    [
        {"splits": ["train"]},
        {"clock": "message"},
        {"task_key": "observations/qvel"},
        {"task_key": "nothing"},
        {"task_key": "sim", "task": "wave"},
        {"keep": ["compress_len"]},
        {"keep": ["force"]},
        {"keep": ["observations/qvel"], "drop": ["observations/qvel"]},
        {"keep": ["observations/images/top"], "cameras": {}},
        {"rename": {"force": "push"}},
    ],
)
def test_no_setting_is_accepted_and_ignored(tmp_path, cli, settings):
    path = formats.write_aloha(tmp_path / "a.hdf5", 1)
    with h5py.File(path, "r+") as file:
        file["compress_len"], file["force"] = np.ones((1, 9)), np.ones((40, 6))
    idle = {"splits", "clock", "task", "drop", "cameras", "rename"}
    is_idle = bool(settings.keys() & idle)
    assert findings_of(cli, path, "setting-unused" if is_idle else "setting-wrong", **settings)


def test_what_both_keep_and_drop_name_is_dropped(tmp_path):
    path, key = formats.write_aloha(tmp_path / "a.hdf5", 1), "observations/qvel"
    kept, dropped = (read_all(path, keep=key, drop=drop)[0].rows for drop in ("*vel", key))
    assert set(kept.column_names) - set(dropped.column_names) == {"observation.qvel"}


def test_freely_named_demos_are_numbered_by_place(tmp_path):
    path = formats.write_robomimic(tmp_path / "a.hdf5")
    assert "demo" not in read_all(path)[0].metadata
    with h5py.File(path, "r+") as file:
        file.move("data/demo_10", "data/best")
    recording = open_recording(path, Source(path=str(path)))
    assert (recording.numbers_are_places, recording.read(0).metadata["demo"]) == (True, "best")
    recording.close()


@pytest.mark.parametrize("opener", ["h5py.File.__init__", "PIL.Image.open"])
def test_a_failing_disk_is_no_finding(tmp_path, monkeypatch, opener):
    def fail(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    path = formats.write_aloha(tmp_path / "a.hdf5", 1, jpeg=True)
    monkeypatch.setattr(opener, fail)
    with pytest.raises(OSError, match="Input/output"):
        read_all(path)


@pytest.mark.parametrize(
    ("name", "generated", "success"),
    [
        ("demo_failed.hdf5", True, False),
        ("tmp_failed/1700000000_5.hdf5", True, False),
        ("demo.hdf5", True, None),
        ("demo_failed.hdf5", False, None),
    ],
)
def test_mimicgens_failed_attempts_are_known_by_their_place(tmp_path, name, generated, success):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    path = formats.write_robomimic(tmp_path / name)
    with h5py.File(path, "r+") as file:
        for demo in file["data"].values() if generated else ():
            demo["datagen_info/gripper_action"] = demo["actions"][:, -1:]
    assert [episode.success for episode in read_all(path)] == [success] * 3


def test_a_result_is_not_reused_once_a_file_leaves_mimicgens_failures(tmp_path):
    paths = [tmp_path / folder / "a.hdf5" for folder in ("tmp_failed", "tmp", "other")]
    for path in paths:
        path.parent.mkdir()
        formats.write_robomimic(path)
    failed, succeeded, other = map(telling_name, paths)
    assert failed != succeeded == other


def test_mimicgens_file_of_no_failures_is_empty_not_damaged(tmp_path, check):
    with h5py.File(tmp_path / "demo_failed.hdf5", "w") as file:
        file.create_group("data").attrs.update(total=0, env_args="")
    assert check(tmp_path / "demo_failed.hdf5") == {("empty-recording", None)}


@pytest.mark.parametrize(
    ("key", "times", "shows_a_rate"),
    [
        ("timestamps", np.arange(30) / 10, True),
        ("time", 1_700_000_000_000_000_000 + np.arange(30) * 10**8, True),
        ("time_ms", np.arange(30, dtype="u4") * 100, True),
        ("t", np.arange(30), False),
        ("timestamps", (1.7e9 + np.arange(30) / 10).astype("f4"), False),
    ],
)
def test_a_stated_rate_must_fit_the_files_clock(tmp_path, cli, key, times, shows_a_rate):
    path = formats.write_aloha(tmp_path / "a.hdf5", 1, 30)
    with h5py.File(path, "a") as file:
        file[key] = times
    assert bool(findings_of(cli, path, "timestamp-jitter", fps=30)) == shows_a_rate
    assert findings_of(cli, path, "timestamp-jitter", fps=30, retime=True) == []
    assert findings_of(cli, path, "timestamp-jitter", fps=10) == []
