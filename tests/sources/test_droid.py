import json
import shutil

import pytest

from tests.kit import marks, recorders
from tests.kit.oracle import assert_sound, rows_of, tasks_of
from tests.kit.reading import cameras_of, findings_of, read_all, unread_in

RATE = ("--fps", 15)


def test_takes_of_two_labs_merge_by_the_roles_of_their_cameras(tmp_path, merge, cli):
    recorders.write_droid(tmp_path / "in/a", 1)
    path = recorders.write_droid(tmp_path / "in/b", 2, serials=("95", "41"), success=False)
    merged = merge(tmp_path / "in", *RATE)
    assert (assert_sound(merged), cameras_of(merged)) == ([1, 2], ["exterior_1", "wrist"])
    assert set(tasks_of(merged)) == {"wipe"}
    (episode,) = read_all(path)
    assert episode.cameras["observation.images.wrist"].clip.path.name == "95.mp4"
    assert (episode.success, episode.metadata["lab"]) == (False, "east")
    assert findings_of(cli, tmp_path / "in", "data-unread") == []


def test_a_row_without_its_picture_is_cut(tmp_path, merge, check):
    path = recorders.write_droid(tmp_path / "a", 1, filmed=9)
    merged = merge(path, *RATE)
    assert (assert_sound(merged), len(rows_of(merged)["action"])) == ([1], 9)
    assert ("ends-cut", 0) in check(path, severity="warning")


@pytest.mark.parametrize(("filmed", "code"), [(7, "video-overrun"), (13, "video-span")])
def test_a_video_of_another_length_is_refused(tmp_path, check, filmed, code):
    assert check(recorders.write_droid(tmp_path / "a", 1, filmed=filmed)) == {(code, 0)}


def test_a_missing_video_is_an_error_until_its_camera_is_dropped(tmp_path, check):
    path = recorders.write_droid(tmp_path / "a", 1)
    (tmp_path / "a/recordings/MP4/17.mp4").unlink()
    assert check(path) == {("video-missing", 0)}
    assert check(path, "--set", "drop=[wrist]") == set()


def test_stereo_videos_need_keep_and_frame_times_are_compared(tmp_path, cli, check):
    path, videos = recorders.write_droid(tmp_path / "a", 1), tmp_path / "a/recordings/MP4"
    shutil.copy(videos / "17.mp4", videos / "17-stereo.mp4")
    (videos / "17_timestamps.json").write_text(json.dumps(list(range(0, 670, 67))))
    assert unread_in(cli, path) == ["wrist-stereo"]
    assert len(read_all(path, keep="wrist-stereo")[0].cameras) == 3
    (videos / "17_timestamps.json").write_text(json.dumps(list(range(67, 737, 67))))
    assert check(path) == {("video-times", 0)}


def test_a_replaced_video_is_seen(tmp_path, merge, cli):
    path = recorders.write_droid(tmp_path / "a", 1)
    merge(path, *RATE)
    recorders.write_video(tmp_path / "a/recordings/MP4/17.mp4", marks.pictures(1, 4))
    assert "video-overrun" in cli("merge", path, *RATE, "-o", tmp_path / "merged").out
