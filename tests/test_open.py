import json
import os
import pickle
from dataclasses import replace

import h5py
import numpy as np
import pytest

import robomill
from robomill import FaultyEpisode, SettingsError, WindowSampler
from robomill.sources.lerobot.reader import LeRobotRecording
from tests.export.test_depth_units import DEPTH, METRES, with_depth_images
from tests.kit import marks, recorders
from tests.kit.every_format import WRITERS
from tests.kit.formats import write_aloha, write_replay_buffer, write_robomimic
from tests.kit.lerobot import FRONT, STATE, WRIST, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import rows_of
from tests.kit.running import write_settings


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def takes_of(episodes):
    return [int(episode.state[0, 0]) for episode in episodes]


def out_of_range(episode, values):
    values["action"][3, 1] += 5 * (episode == 1)


@pytest.mark.parametrize(
    "kind", ["LeRobot 2", "LIBERO", "RLDS", "replay buffer", "MCAP", "Unitree"]
)
def test_episodes_hold_what_a_merge_writes(tmp_path, kind):
    (tmp_path / "in").mkdir()
    path = WRITERS[kind](tmp_path / "in")
    options = {} if kind in ("LeRobot 2", "LIBERO", "Unitree") else {"fps": 30}
    episodes, merged = robomill.open(path, **options), robomill.merge(path, "out", **options)
    again = robomill.open(merged.path)
    actions = np.concatenate([episode.action for episode in episodes])
    np.testing.assert_array_equal(actions, rows_of(merged.path)["action"])
    assert [e.id for e in episodes] == [row.id for row in robomill.episodes(path, **options)]
    for own, written in zip(list(episodes), again, strict=True):
        assert (own.task, own.fps, list(own.cameras)) == (
            written.task,
            written.fps,
            [*written.cameras],
        )
        for images in zip(*map(own.pictures, own.cameras), strict=True):
            assert {image.shape[-1] for image in images} == {3}
        camera = next(iter(own.cameras))
        shown = [list(map(marks.read_picture, e.pictures(camera))) for e in (own, written)]
        assert shown[0] == shown[1] != []


def test_only_the_episode_that_is_asked_for_is_read(tmp_path, monkeypatch):
    read, positions = LeRobotRecording.read, []
    monkeypatch.setattr(
        LeRobotRecording, "read", lambda self, at: positions.append(at) or read(self, at)
    )
    episodes = robomill.open(write_lerobot(tmp_path / "a"))
    assert (len(episodes), takes_of([episodes[-1], *episodes[1:2]])) == (4, [4, 2])
    assert positions == [3, 1]
    third, first = episodes[2], episodes[0]
    for episode, take in ((first, 1), (third, 3)):
        pairs = zip(episode.pictures(FRONT), episode.pictures(WRIST), strict=True)
        shown = [list(map(marks.read_picture, pair)) for pair in pairs]
        assert shown == [[(take, frame)] * 2 for frame in range(len(episode))]
    assert positions[2:] == [2, 0, 2]
    assert [path.name for path in tmp_path.iterdir()] == ["a"]


@pytest.mark.parametrize("options", [{}, {"on_duplicate": "drop"}])
def test_a_faulty_episode_raises_with_its_finding(tmp_path, options):
    episodes = robomill.open(write_lerobot(tmp_path / "a", columns=out_of_range), **options)
    assert takes_of([episodes[0], episodes[2]]) == [1, 3]
    for call in (lambda: episodes[1], lambda: list(episodes), episodes.windows):
        with pytest.raises(FaultyEpisode, match=r"action-out-of-range.*episode 1") as raised:
            call()
        assert [(f.code, f.episode) for f in raised.value.findings] == [("action-out-of-range", 1)]
    assert len(episodes[2:].windows()) == 24
    assert pickle.loads(pickle.dumps(raised.value)).findings == raised.value.findings
    assert str(FaultyEpisode(str(raised.value))) == str(raised.value)  # As a DataLoader raises it.


def test_faulty_episodes_and_files_are_skipped_on_request(tmp_path):
    source = write_lerobot(tmp_path / "a", [5, 6], columns=out_of_range)
    assert takes_of(robomill.open(source, on_invalid="quarantine")) == [1]
    (tmp_path / "b").mkdir()
    write_aloha(tmp_path / "b/episode_0.hdf5", 7)
    (tmp_path / "b/episode_1.hdf5").write_bytes(b"\x89HDF\r\n\x1a\n cut short")
    with pytest.raises(FaultyEpisode, match=r"episode_1\.hdf5"):
        robomill.open(tmp_path / "b")
    assert takes_of(robomill.open(tmp_path / "b", on_invalid="quarantine")) == [7]


def test_a_black_camera_is_a_fault_and_severity_holds(tmp_path):
    source = write_lerobot(tmp_path / "a", [6, 6], pictures=lambda n, frames: frames * (n == 0))
    with pytest.raises(FaultyEpisode, match="picture-black"):
        robomill.open(source)[1]
    source = write_lerobot(tmp_path / "b", [6, 6], tasks=["pick", " "])
    assert len(robomill.open(source)[1]) == 6
    with pytest.raises(FaultyEpisode, match="task-blank"):
        robomill.open(source, severity={"task-blank": "error"})[1]


def test_edits_and_exclusions_hold(tmp_path):
    source = write_lerobot(tmp_path / "a")
    ids = [episode.id for episode in robomill.open(source)]
    edits = {ids[0]: {"drop": True}, ids[1]: {"frames": [2, 6], "task": "pour"}}
    (tmp_path / "edits.yaml").write_text(json.dumps(edits))
    episodes = robomill.open(source, exclude_episodes=[3])
    assert [(e.id, len(e), e.task) for e in episodes] == [(ids[1], 4, "pour"), (ids[2], 10, "pick")]
    assert marks.read_picture(episodes.windows()[0][FRONT][0]) == (2, 2)
    assert (len(robomill.open(source)), len(robomill.open(source, edits=None))) == (3, 4)


@pytest.mark.parametrize("wrong", [{"drop": ["typo"]}, {"colour": 1}, {"action": ["absent"]}])
def test_a_wrong_option_is_refused(tmp_path, wrong):
    with pytest.raises((SettingsError, FaultyEpisode), match=r"typo|colour|absent"):
        robomill.open(write_lerobot(tmp_path / "a", [4]), **wrong)[0]


@pytest.mark.parametrize("kind", ["video", "images"])
def test_windows_are_those_of_a_training_folder_but_not_normalised(tmp_path, kind):
    if kind == "video":
        source = write_lerobot(tmp_path / "a", [7, 3, 9], codec="h264_b_frames")
    else:
        source = write_robomimic(tmp_path / "a.hdf5", [(0, 7), (1, 3)])
    shape = {"horizon": 5, "n_obs_steps": 3}
    more = {"windows": shape, "videos": False, "hold_out_source_splits": False}
    run_steps(write_settings(tmp_path, {"a": source.name}, **more))
    built = robomill.WindowDataset(tmp_path / "build/training/train/default")
    windows = pickle.loads(pickle.dumps(robomill.open(source).windows(**shape)))
    order = [*range(len(built)), *WindowSampler(built)]
    assert (len(windows), windows.cameras) == (len(built), built.cameras)
    for own, item in zip(windows.__getitems__(order), built.__getitems__(order), strict=True):
        assert own.keys() == item.keys()
        for key in (STATE, "action"):
            expected = built.unnormalize(key, item.pop(key))
            np.testing.assert_allclose(windows.unnormalize(key, own.pop(key)), expected, atol=1e-5)
        for camera in built.cameras:
            assert own[camera].shape == item[camera].shape
            own[camera], item[camera] = (
                list(map(marks.read_picture, i[camera])) for i in (own, item)
            )
        np.testing.assert_equal(own, item)


def test_episodes_must_be_alike_and_the_windows_options_fit(tmp_path):
    paths = (
        write_lerobot(tmp_path / "a", [5, 6]),
        write_lerobot(tmp_path / "b", [5], 9, cameras=[WRIST]),
    )
    for read in (list, robomill.Episodes.windows):
        with pytest.raises(robomill.RobomillError, match="front"):
            read(robomill.open(paths))
    for wrong in ({"horizon": 1}, {"horizn": 4}, {"columns": "absent"}):
        with pytest.raises(SettingsError, match=next(iter(wrong))):
            robomill.open(paths[0]).windows(**wrong)


@pytest.mark.parametrize("options", [{}, {"resample": 15}])
def test_a_replaced_video_gives_no_other_image(tmp_path, options):
    source = write_lerobot(tmp_path / "a", [8, 8])
    other = write_lerobot(tmp_path / "b", [8, 8], 9)
    episodes = robomill.open(source, **options)
    first, windows = episodes[0], episodes.windows(horizon=2)
    assert marks.read_picture(windows[0][FRONT][0]) == (1, 0)
    video = f"videos/{FRONT}/chunk-000/file-000.mp4"
    (tmp_path / "link").hardlink_to(source / video)
    assert marks.read_picture(next(first.pictures(FRONT))) == (1, 0)
    (other / video).replace(source / video)
    for read in (lambda: next(first.pictures(FRONT)), lambda: windows[-1], lambda: episodes[1]):
        with pytest.raises(robomill.SourceChanged, match=r"file-000\.mp4 was changed"):
            read()


def test_a_replaced_or_removed_file_is_named(tmp_path):
    for number in (0, 1):
        write_aloha(tmp_path / f"episode_{number}.hdf5", number)
    episodes = robomill.open(tmp_path)
    (tmp_path / "episode_1.hdf5").replace(tmp_path / "episode_0.hdf5")
    os.utime(tmp_path / "episode_0.hdf5", (1, 1))  # Both may have been written within one tick.
    for number in (0, 1):
        with pytest.raises(robomill.SourceChanged, match=f"episode_{number}"):
            episodes[number]


@pytest.mark.parametrize("kind", ["chunk", "image"])
def test_a_replaced_chunk_or_image_file_gives_no_other_image(tmp_path, kind):
    for name, take in (("a", 1), ("b", 2)):
        if kind == "chunk":
            write_replay_buffer(tmp_path / name, [30 - 20 * (take - 1), 20], compressors=None)
        else:
            recorders.write_table(tmp_path / name / "a.csv", {"action": np.arange(30) / 30})
            recorders.write_pictures(tmp_path / name / "top", take, 30)
    episodes, name = (
        robomill.open("a", fps=30),
        "data/img/2.0.0.0" if kind == "chunk" else "top/20.png",
    )
    windows, camera = episodes.windows(horizon=2), next(iter(episodes[0].cameras))
    assert marks.read_picture(windows[0][camera][0]) == (1, 0)
    os.utime((tmp_path / "b" / name).replace(tmp_path / "a" / name), (1, 1))
    for read in (lambda: windows[20], lambda: episodes[0]):
        with pytest.raises(robomill.SourceChanged, match=f"{name} was changed"):
            read()


def test_an_episode_unlike_the_others_is_found_though_it_was_read_first(tmp_path):
    for number in range(3):
        with h5py.File(write_aloha(tmp_path / f"episode_{number}.hdf5", number + 1), "a") as file:
            if not number:
                file.move("observations/images/top", "observations/images/side")
    with pytest.raises(FaultyEpisode, match=r"shape-mismatch.*episode_0"):
        list(robomill.open(tmp_path))


@pytest.mark.parametrize("as_video", [False, True])
def test_depth_comes_in_one_unit(tmp_path, as_video):
    paths = [
        with_depth_images(tmp_path / "mm", 1, "mm", "u2"),
        with_depth_images(tmp_path / "m", 2, "m", "f4"),
    ]
    if as_video:
        paths = [robomill.merge(path, f"video_{path.name}").path for path in paths]
    episodes = robomill.open(paths)
    for episode in (episodes[1:][0], episodes[0]):
        np.testing.assert_allclose(next(episode.pictures(DEPTH)), METRES * 1000, atol=3)
    for window in (episodes[:1].windows(horizon=2)[0], episodes.windows(horizon=2)[-1]):
        np.testing.assert_allclose(window[DEPTH][0, ..., 0], METRES, atol=0.003)


def test_episodes_are_a_sequence(tmp_path):
    source = write_lerobot(tmp_path / "a", [4, 5, 4])
    episodes = robomill.open(source)
    last = episodes[np.int64(-1)]
    assert (last in episodes, last in episodes[:2], None in episodes) == (True, False, False)
    assert (episodes.index(last), episodes[::-1].index(last), episodes.count(last)) == (2, 0, 1)
    assert takes_of(reversed(episodes[1:])) == [3, 2]
    assert pickle.loads(pickle.dumps(last)) == last
    assert replace(last, cameras=episodes[0].cameras) != last
    last.action[0, 0] = np.nan
    assert last == replace(last) != episodes[2]


def test_quarantine_is_not_advised_where_it_does_not_help(tmp_path):
    source = write_lerobot(tmp_path / "a", [5], cameras=())
    with pytest.raises(FaultyEpisode, match=r"(?s)too-many-bad.*out-of-range.*offers fixes\.$"):
        robomill.open(source, action_range=(5, 6), on_invalid="quarantine")


def test_a_wrong_call_names_its_cause(tmp_path):
    episodes = robomill.open(write_lerobot(tmp_path / "a", [5]))
    (tmp_path / "version/training").mkdir(parents=True)
    (tmp_path / "mixed").mkdir()
    (tmp_path / "mixed/mixture.json").touch()
    for call, cause in (
        (lambda: episodes[-2], "no episode -2 among 1"),
        (lambda: episodes.windows(horizon=2)[5], "no window 5 among 5"),
        (lambda: episodes[0].pictures("front"), FRONT),
        (lambda: robomill.open(""), "empty"),
        (lambda: robomill.WindowDataset("a"), r"robomill\.open\('.*/a'\)\.windows"),
        (lambda: robomill.WindowDataset("typo"), "Nothing is at"),
        (lambda: robomill.MixtureDataset("typo"), "Nothing is at"),
        (lambda: robomill.WindowDataset("version"), "training/train/ROBOT"),
        (lambda: robomill.WindowDataset("mixed"), "MixtureDataset"),
    ):
        with pytest.raises((LookupError, robomill.RobomillError), match=cause):
            call()


def test_a_column_that_points_at_tasks_gives_their_texts(tmp_path):
    key, tables = "annotation.human.action", [("pick", "place"), ("pour", "pick")]

    def pointing(episode, values):
        values[key] = np.array([0, 0, 1, 1, 1])

    paths = [
        write_lerobot(tmp_path / f"s{take}", [5], take, cameras=(), columns=pointing, tasks=tasks)
        for take, tasks in enumerate(tables, 1)
    ]
    episodes, texts = robomill.open(paths), [[a, a, b, b, b] for a, b in tables]
    assert [episode.columns[key].tolist() for episode in episodes] == texts
    windows = episodes.windows(horizon=5, n_obs_steps=1, pad_after=0, columns=[key])
    assert [window[key] for window in windows] == texts
