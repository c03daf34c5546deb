import json

import numpy as np
import pytest

from tests.kit import marks
from tests.kit.oracle import assert_sound, read_json, rows_of
from tests.kit.reading import findings_of, notes_of, pictures_of, read_all
from tests.kit.recorders import table_of, write_table, write_video

KEYS = {"state": "q*", "action": "cmd*"}
FLAGS = ("--set", "state=[q*]", "--set", "action=[cmd*]")
ROWS = np.arange(12)
MILLISECONDS = 1_744_138_692_493 + 200 * ROWS
JITTER = np.array([0, 31, -20, 12, 40, -35, 5, 22, -18, 30, -9, 25])


def episode(folder, columns, take=1, ending="csv", frames=12, fps=30):
    table = table_of(take, 12)
    del table["time"]
    write_table(folder / f"log.{ending}", table | columns)
    write_video(folder / "front.mp4", marks.pictures(take, frames), fps)
    return folder


@pytest.mark.parametrize(
    ("columns", "fps"),
    [
        ({"step_start": MILLISECONDS}, 5),
        ({"a": MILLISECONDS / 1000}, 5),
        ({"a": MILLISECONDS * 1000}, 5),
        ({"a": MILLISECONDS * 1_000_000}, 5),
        ({"a": MILLISECONDS + JITTER}, 5),
        ({"a": MILLISECONDS, "b": MILLISECONDS + JITTER}, 5),
        ({"a": [f"2026-01-31T09:00:{row / 5:06.3f}+01:00" for row in ROWS]}, 5),
        ({"a": [f"09:00:{row / 5:06.3f}" for row in ROWS]}, 5),
        ({"loop_ms": 7 + 80 * ROWS}, 12.5),
        ({"Zeit (µs)": 200_000 * ROWS}, 5),
        ({"sinceBootSeconds": 81.5 + ROWS / 5}, 5),
        ({"wall_time": ROWS / 5}, 5),
        ({"header.sec": 70 + ROWS // 5, "header.nanosec": ROWS % 5 * 2e8}, 5),
        ({"stamp_sec": 1_744_138_692 + ROWS // 5, "stamp_nsec": ROWS % 5 * 2e8}, 5),
        ({"logged_at": 1_744_138_692 + ROWS}, 1),
        ({"timestamp": 1_744_138_692 + ROWS}, 1),
        ({"t": ROWS, "a": MILLISECONDS}, 5),
        # These agree with the header, in some unit.
        ({"a": MILLISECONDS[0] + 33 * ROWS}, 30),
        ({"sim_time": ROWS * 100 / 3}, 30),
        # These are no clocks.
        ({"frame": ROWS, "time_step": 5 * ROWS, "seq": 1_744_138_692 + ROWS}, 30),
        ({"lift": ROWS / 5, "joint_s": ROWS / 5, "servo_us": 1000 + 50 * ROWS}, 30),
        ({"latency_ms": 50 + JITTER, "encoder_pos": 1_744_138_692 + 900 * ROWS}, 30),
    ],
)
def test_a_clock_of_any_name_gives_the_rate(tmp_path, columns, fps):
    assert read_all(episode(tmp_path, columns), **KEYS)[0].fps == fps


def test_images_pair_with_rows_whatever_the_header_says(tmp_path, merge):
    for take in (1, 2):
        episode(tmp_path / f"in/episode_{take}", {"sent": MILLISECONDS + JITTER // take}, take)
    merged = merge(tmp_path / "in", *FLAGS)
    assert (assert_sound(merged), read_json(merged / "meta/info.json")["fps"]) == ([1, 2], 5)
    np.testing.assert_array_equal(rows_of(merged)["sent"][:12], MILLISECONDS + JITTER)
    assert "keep time by sent" in notes_of(merged)


def test_a_faster_video_that_lasts_as_long_goes_by_the_clock(tmp_path):
    images = pictures_of(episode(tmp_path, {"a": MILLISECONDS}, frames=72), **KEYS)["front"]
    assert [marks.read_picture(image)[1] for image in images] == list(6 * ROWS)


def test_a_dropped_clock_or_one_of_numpys_still_gives_the_rate(tmp_path):
    episode(tmp_path, {"a": MILLISECONDS.astype("datetime64[ms]")}, ending="npz")
    assert read_all(tmp_path, drop="a", **KEYS)[0].fps == 5


@pytest.mark.parametrize(
    "columns",
    [
        {"step_start": 200 * ROWS},
        {"a": MILLISECONDS // 1000},
        {"a": np.where(ROWS == 4, MILLISECONDS[3], MILLISECONDS)},
        {"a": MILLISECONDS, "sim_ms": 50 * ROWS},
    ],
)
def test_a_clock_in_doubt_is_asked_about(tmp_path, cli, columns):
    (finding,) = findings_of(cli, episode(tmp_path, columns), "setting-needed", **KEYS)
    assert next(iter(columns)) in finding["problem"]
    assert [change["key"] for change in finding["fixes"][0]["changes"]] == ["fps"]
    assert findings_of(cli, tmp_path, "setting-needed", fps=5, **KEYS) == []


@pytest.mark.parametrize(("step", "fps"), [(2, 500), (1.25, 800), (2, 0.5)])
def test_small_steps_may_be_seconds_or_milliseconds(tmp_path, cli, step, fps):
    episode(tmp_path, {"time": step * ROWS})
    (finding,) = findings_of(cli, tmp_path, "setting-needed", **KEYS)
    assert "does not say in which unit" in finding["problem"]
    times = read_all(tmp_path, fps=fps, **KEYS)[0].rows["timestamp"]
    np.testing.assert_allclose(times, ROWS / fps)


@pytest.mark.parametrize("key", ["time", "timestamp_ms", "sent_us"])
@pytest.mark.parametrize(
    ("ending", "times"),
    [
        ("parquet", MILLISECONDS.astype("datetime64[ms]")),
        ("parquet", (200 * ROWS).astype("timedelta64[ms]")),
        ("npz", MILLISECONDS.astype("datetime64[ms]")),
        ("npz", (200 * ROWS).astype("timedelta64[ms]")),
        ("csv", MILLISECONDS.astype("datetime64[ms]").astype(str)),
    ],
)
def test_dates_and_durations_give_the_rate_whatever_unit_their_name_has(
    tmp_path, key, ending, times
):
    assert read_all(episode(tmp_path, {key: times}, ending=ending), **KEYS)[0].fps == 5


def test_lost_frames_show_in_any_clock(tmp_path, cli):
    episode(tmp_path, {"a": MILLISECONDS + 400 * (ROWS > 6)})
    assert findings_of(cli, tmp_path, "timestamp-gap", **KEYS)[0]["frames"] == [7, 8]
    assert read_all(tmp_path, retime=True, **KEYS)[0].fps == 5


def test_a_stated_rate_is_compared_with_the_clock(tmp_path, cli):
    episode(tmp_path, {"a": MILLISECONDS})
    (warning,) = findings_of(cli, tmp_path, "metadata-differs", fps=30, **KEYS)
    assert "a shows another rate" in warning["problem"]
    (tmp_path / "meta.json").write_text(json.dumps({"fps": 30}))
    (error,) = findings_of(cli, tmp_path, "timestamp-jitter", **KEYS)
    assert "measured rate is 5 fps" in error["problem"]


def test_a_table_of_timestamps_counts_before_the_videos_header(tmp_path, cli):
    folder = episode(tmp_path, {})
    write_table(folder / "timestamps.csv", {"step_start": MILLISECONDS + JITTER})
    assert read_all(folder, **KEYS)[0].fps == 5
    assert findings_of(cli, folder, "data-unread", **KEYS) == []
    assert read_all(folder, drop=["timestamps.csv"], **KEYS)[0].fps == 30
    write_table(folder / "timestamps.csv", {"step_start": MILLISECONDS[:7]})
    assert len(findings_of(cli, folder, "data-unread", **KEYS)) == 1
