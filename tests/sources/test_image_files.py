"""A file for each image, under the names that recorders give them."""

import io
import struct
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

from robomill.core.findings import Unreadable
from robomill.sources.folders.file_runs import runs_in
from robomill.sources.images import decode_image
from tests.kit import marks
from tests.kit.formats import image_file
from tests.kit.reading import findings_of, pictures_of, read_all, unread_in
from tests.kit.recorders import table_of, write_table

KEYS = {"state": "q*", "action": "cmd*"}
EVE = datetime(2026, 1, 31, 23, 59, 59, 250_000, UTC)
NAMINGS = {
    "ISO": lambda at, _: at.replace(tzinfo=None).isoformat(),
    "ISO with a zone": lambda at, _: at.isoformat(timespec="milliseconds"),
    "unpadded": lambda at, _: "-".join(map(str, (*at.timetuple()[:6], at.microsecond // 1000))),
    "dashes": lambda at, _: f"{at:%Y-%m-%d_%H-%M-%S-%f}",
    "compact": lambda at, _: f"img_{at:%Y%m%d_%H%M%S_%f}"[:-3],
    "digits": lambda at, _: f"{at:%Y%m%d%H%M%S%f}",
    "day first": lambda at, _: f"{at:%d-%m-%Y %H.%M.%S.%f}",
    "time of day": lambda at, _: f"{at:%H-%M-%S.%f}",
    "time and counter": lambda at, frame: f"{at:%Y%m%d_%H%M%S}_{frame}",
    "counter and time": lambda at, frame: f"frame_{frame:04}_{at.timestamp():.3f}",
    "start and counter": lambda _, frame: f"20260131_090000_{frame}",
    "float": lambda at, _: str(at.timestamp()),
    "nanoseconds": lambda at, _: f"{int(at.timestamp())}{at.microsecond:06}000",
    "ROS": lambda at, _: f"{int(at.timestamp())}.{at.microsecond * 1000}",
    "ROS with a line": lambda at, _: f"{int(at.timestamp())}_{at.microsecond * 1000}",
    "simulated ROS": lambda at, _: f"{int(at.timestamp()) % 7919}.{at.microsecond * 1000}",
}


def moments(count, fps=10, start=EVE):
    return [start + timedelta(seconds=frame / fps) for frame in range(count)]


def save(folder, names, take=1):
    for frame, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(image_file(marks.picture(take, frame)))


def shown(folder, **options):
    cameras = pictures_of(folder, **KEYS | options)
    return {name: [marks.read_picture(image)[1] for image in own] for name, own in cameras.items()}


def write_rows(folder, count=12, start=0.0, **columns):
    table = table_of(1, count)
    write_table(folder / "log.csv", table | {"time": start + table["time"]} | columns)


@pytest.mark.parametrize("naming", NAMINGS)
@settings(max_examples=25)
@given(st.integers(-3000, 3000), st.sampled_from([4, 10, 15, 30]), st.integers(35, 90))
def test_names_give_the_order_of_time(naming, start, fps, count):
    times = moments(count, fps, EVE + timedelta(milliseconds=start))
    stems = [NAMINGS[naming](at, frame) for frame, at in enumerate(times)]
    cameras = {f"cam{n}": [f"cam{n}_{stem}.jpg" for stem in stems] for n in (0, 1)}
    runs = list(runs_in(sorted(name for own in cameras.values() for name in own), count))
    assert sorted(run.names for run in runs) == list(cameras.values())


@pytest.mark.parametrize("naming", NAMINGS)
def test_images_named_by_time_meet_their_rows(tmp_path, naming):
    write_rows(tmp_path, start=EVE.timestamp())
    stems = [NAMINGS[naming](at, frame) for frame, at in enumerate(moments(12))]
    save(tmp_path / "top", [f"{stem}.png" for stem in stems])
    assert shown(tmp_path) == {"top": list(range(12))}
    assert read_all(tmp_path, **KEYS)[0].findings == []


def test_a_time_in_an_unknown_form_is_one_camera_but_counters_are_not(tmp_path):
    names = [f"{12 + frame // 4}_{frame % 4 * 250_000_000}.png" for frame in range(12)]
    assert [run.names for run in runs_in(sorted(names), 12)] == [names]
    halves = [f"{camera}_{frame}.png" for camera in (0, 1) for frame in range(10)]
    assert [len(run.names) for run in runs_in(halves, 20)] == [10, 10]


def test_names_that_give_two_orders_are_refused():
    with pytest.raises(Unreadable, match="decimals or a count"):
        list(runs_in(["1.5.png", "1.25.png", "2.5.png", "2.25.png"], 4))


@pytest.mark.parametrize("naming", ["ROS", "nanoseconds", "compact"])
def test_a_camera_at_another_rate_gives_each_row_its_nearest_image(tmp_path, cli, naming):
    write_rows(tmp_path, start=EVE.timestamp() - 3600 * (naming == "compact"))
    times = moments(45, 30, EVE - timedelta(seconds=0.21))
    save(tmp_path / "top", names := [f"{NAMINGS[naming](at, 0)}.png" for at in times])
    assert list(shown(tmp_path).values()) == [list(range(6, 42, 3))]
    (tmp_path / "top" / names[12]).unlink()
    (tmp_path / "top" / names[13]).unlink()
    assert "first row 2" in findings_of(cli, tmp_path, "video-span", **KEYS)[0]["problem"]


def test_as_many_images_as_rows_but_of_other_moments_are_doubted(tmp_path, cli):
    write_rows(tmp_path, start=EVE.timestamp() - 0.5)
    save(tmp_path / "top", [f"{at.timestamp()}.png" for at in moments(12)])
    assert "0.5 s off" in findings_of(cli, tmp_path, "video-shifted", **KEYS)[0]["problem"]
    assert findings_of(cli, tmp_path, "video-shifted", retime=True, **KEYS) == []


def test_the_names_rate_is_proposed_where_the_table_has_no_clock(tmp_path):
    write_table(tmp_path / "log.csv", {"action": marks.actions(1, 12)})
    save(tmp_path / "top", [f"{at.timestamp()}.png" for at in moments(12, 5)])
    (episode,) = read_all(tmp_path)
    assert (episode.fps, episode.measured_fps) == (None, 5)


def test_endings_count_alike_however_they_are_spelled(tmp_path):
    write_rows(tmp_path)
    save(tmp_path / "top", [f"{n}.{('jpg', 'JPG', 'jpeg')[n % 3]}" for n in range(12)])
    assert shown(tmp_path) == {"top": list(range(12))}


@pytest.mark.parametrize("orientation", range(9))
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "AVIF"])
def test_images_are_turned_as_their_exif_says(orientation, kind):
    (exif := Image.Exif())[0x0112] = orientation
    Image.fromarray(marks.picture(1, 5)).save(file := io.BytesIO(), kind, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(file))
    np.testing.assert_array_equal(decode_image(file.getvalue()), upright)


def test_an_odd_tag_beside_the_orientation_costs_no_image():
    """The maker's name is given as a fraction."""
    tags = struct.pack("<HHIIHHII", 0x010F, 5, 1, 0, 0x0112, 3, 1, 3)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, 2) + tags + bytes(4)
    Image.fromarray(marks.picture(1, 5)[::-1, ::-1]).save(file := io.BytesIO(), "JPEG", exif=exif)
    assert marks.read_picture(decode_image(file.getvalue())) == (1, 5)


@pytest.mark.parametrize(
    "cell", ["top/{}", "{}", "./top/{}", "/home/rig/episode_0/top/{}", "C:\\rig\\top\\{}"]
)
def test_a_column_that_names_the_images_decides(tmp_path, cli, cell):
    picks = [1, 2, 2, 3, 5, 6, 7, 8, 9, 10, 11, 11]
    write_rows(tmp_path, image_path=[cell.format(f"{frame}.png") for frame in picks])
    save(tmp_path / "top", [f"{frame}.png" for frame in range(12)])
    assert shown(tmp_path) == {"top": picks}
    assert "image_path" not in read_all(tmp_path, **KEYS)[0].rows.column_names
    save(tmp_path / "side", [f"{frame}.png" for frame in range(12)])
    (tmp_path / "top/5.png").unlink()
    assert findings_of(cli, tmp_path, "file-missing", **KEYS)[0]["file"] == "top/5.png"


def test_images_without_numbers_are_called_after_their_columns(tmp_path, cli):
    names = {key: [f"all/{letter}{key}.png" for letter in "qwerty"] for key in ("top", "side")}
    write_rows(tmp_path, 6, top_file=names["top"], side_path=names["side"])
    assert unread_in(cli, tmp_path, **KEYS) == ["side_path", "top_file"]
    for own in names.values():
        save(tmp_path, own)
    assert shown(tmp_path) == {key: list(range(6)) for key in names}
    assert unread_in(cli, tmp_path, **KEYS) == []


def test_an_npy_file_for_each_row_is_a_camera_or_a_column(tmp_path, cli):
    write_rows(tmp_path)
    for frame, image in enumerate(marks.pictures(1, 12)):
        depth = np.full(marks.SIZE, 500 + frame, np.uint16)
        rows = {"top": image, "side": image.transpose(2, 0, 1) / 255, "depth": depth}
        for key, values in (rows | {"force": [frame, 0.5]}).items():
            np.save(tmp_path / f"{key}_{frame}.npy", values)
    assert shown(tmp_path, drop="depth") == {key: list(range(12)) for key in ("top", "side")}
    assert [own[0, 0] for own in pictures_of(tmp_path, **KEYS)["depth"]] == list(range(500, 512))
    assert read_all(tmp_path, **KEYS)[0].rows["force"].to_pylist() == [[n, 0.5] for n in range(12)]
    (tmp_path / "top_5.npy").write_bytes((tmp_path / "top_5.npy").read_bytes()[:500])
    with pytest.raises(Unreadable, match="image cannot be read"):
        pictures_of(tmp_path, **KEYS)


def test_a_lost_file_of_a_column_shifts_nothing(tmp_path, cli):
    write_rows(tmp_path)
    for frame in {*range(13)} - {4}:
        np.save(tmp_path / f"force_{frame}.npy", [frame])
    assert "force" not in read_all(tmp_path, **KEYS)[0].rows.column_names
    assert unread_in(cli, tmp_path, **KEYS)
