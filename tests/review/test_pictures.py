import io

import numpy as np
import pytest
from PIL import Image

from tests.kit import bags, formats, logs, marks
from tests.kit.lerobot import WRIST, move_span, video_file, write_lerobot

SOURCES = {
    "b_frames": lambda at: write_lerobot(at, codec="h264_b_frames"),
    "av1": lambda at: write_lerobot(at, (12, 9), codec="av1", version="v2.1", size=(64, 80)),
    "pictures_in_rows": lambda at: write_lerobot(at, codec="png"),
    "robomimic": lambda at: formats.write_robomimic(at.with_suffix(".hdf5")),
    "libero_upside_down": lambda at: formats.write_robomimic(at.with_suffix(".hdf5"), libero=True),
    "aloha_jpeg": lambda at: formats.write_aloha(at.with_suffix(".hdf5"), 3, jpeg=True),
    "zarr": lambda at: formats.write_replay_buffer(at.with_suffix(".zarr")),
    "rlds": lambda at: formats.write_rlds(at, {"train": {1: 7, 2: 9}}),
    "ros2_sqlite": lambda at: bags.write_ros2(at, 3),
    "mcap_h264": lambda at: logs.write_foxglove(at.with_suffix(".mcap"), 5),
    "mcap": lambda at: logs.write_ros2(at.with_suffix(".mcap"), 4),
}


def states_of(client, key, recorded):
    lines = np.frombuffer(client.bytes("numbers", key=key), "<f8").reshape(-1, recorded["frames"])
    return lines[:2].T.astype(int).tolist()


@pytest.mark.parametrize("kind", SOURCES)
@pytest.mark.varied
def test_each_picture_is_that_of_its_row_in_any_order(serve, tmp_path, kind):
    client = serve(SOURCES[kind](tmp_path / "data"))
    key = client.rows()[-1]["key"]
    recorded = client.get("episode", key=key)["recorded"]
    states, count = states_of(client, key, recorded), recorded["frames"]
    colour = [at for at, camera in enumerate(recorded["cameras"]) if not camera["is_depth"]]
    assert colour
    for frame in (count - 1, 3, 4, 0, *range(count)):
        pictures = client.pictures(key, frame, 1)
        assert [list(marks.read_picture(pictures[at])) for at in colour] == [states[frame]] * len(
            colour
        )
    assert len(client.pictures(key, count - 2, 9)) == 2 * len(recorded["cameras"])
    small = np.asarray(Image.open(io.BytesIO(client.bytes("thumbnail", key=key))))
    assert list(marks.read_picture(small)) == states[count // 2]


OWN_READER = """
from robomill import EpisodeArrays
from tests.kit import marks

def read(path):
    for take in (1, 2):
        columns = {"action": marks.actions(take, 8), "observation.state": marks.states(take, 8)}
        yield EpisodeArrays(columns, task="t", cameras={"front": marks.pictures(take, 8)})
"""


def test_episodes_of_the_users_own_reader_play_side_by_side(serve, tmp_path):
    (tmp_path / "lab.py").write_text(OWN_READER)
    (tmp_path / "takes.bin").write_text("takes")
    client = serve(tmp_path / "takes.bin", reader=f"{tmp_path}/lab.py:read")
    keys = [row["key"] for row in client.rows()]
    for take, frame in ((2, 1), (1, 2), (2, 7), (1, 7)):
        assert marks.read_picture(client.pictures(keys[take - 1], frame, 1)[0]) == (take, frame)


def test_a_cut_and_resampled_episode_is_shown_as_recorded(serve, tmp_path):
    data = write_lerobot(tmp_path / "data")
    key = serve(data).rows()[1]["key"]
    (tmp_path / "edits.yaml").write_text(f"{key}: {{frames: [5, 11], task: other}}")
    client = serve(data, resample=15)
    recorded = client.get("episode", key=key)["recorded"]
    assert (client.rows()[1]["frames"], client.rows()[1]["task"]) == (3, "other")
    assert (recorded["frames"], recorded["fps"], recorded["tasks"]) == (15, 30, ["place"])
    assert marks.read_picture(client.pictures(key, 1, 1)[0]) == (2, 1)


def test_a_row_beyond_the_video_has_no_picture_and_the_other_camera_plays_on(serve, tmp_path):
    data = write_lerobot(tmp_path / "data")
    move_span(data, 1, WRIST, frames=4)
    client = serve(data)
    row = client.rows()[1]
    pictures = client.pictures(row["key"], 0, 15)
    assert (row["status"], row["codes"][0]) == ("quarantined", "video-overrun")
    assert [marks.read_picture(one) for one in pictures[:15]] == [(2, n) for n in range(15)]
    assert [marks.read_picture(one) for one in pictures[15:26]] == [(2, n) for n in range(4, 15)]
    assert pictures[26:] == ["The camera has no image for this row."] * 4


def test_a_video_that_went_missing_is_said_to_be(serve, tmp_path):
    client = serve(data := write_lerobot(tmp_path / "data"))
    key = client.rows()[0]["key"]
    client.get("episode", key=key)
    video_file(data, 0).unlink()
    front, wrist = client.pictures(key, 0, 1)
    assert "does not exist" in front
    assert marks.read_picture(wrist) == (1, 0)


def test_another_episode_in_its_place_is_not_shown_under_the_old_id(serve, tmp_path):
    client = serve(formats.write_robomimic(tmp_path / "data.hdf5"))
    formats.write_robomimic(tmp_path / "data.hdf5", first_take=7)
    assert "has changed" in client.get("episode", key=client.rows()[0]["key"])["problem"]


def test_without_a_camera_the_list_shows_the_actions_and_nan_reaches_the_plot(serve, tmp_path):
    def spoil(episode, values):
        values["action"][3, 1] = np.nan

    client = serve(write_lerobot(tmp_path / "data", (12,), cameras=(), columns=spoil))
    (row,) = client.rows()
    lines = np.frombuffer(client.bytes("numbers", key=row["key"]), "<f8").reshape(-1, 12)
    assert np.argwhere(np.isnan(lines)).tolist() == [[5, 3]]
    assert np.asarray(Image.open(io.BytesIO(client.bytes("thumbnail", key=row["key"])))).std() > 10
