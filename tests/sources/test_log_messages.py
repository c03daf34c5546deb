import base64
import contextlib
import io
import itertools
import struct

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from robomill.core.findings import Unreadable
from robomill.sources.logs.compressed_depth import depth_image
from tests.kit import bags, logs, marks
from tests.kit.formats import image_file
from tests.kit.oracle import assert_sound, rows_of, tasks_of
from tests.kit.reading import FPS, findings_of, pictures_of, read_all, unread_in


def test_json_messages_need_no_schema(tmp_path, merge):
    merged = merge(bags.write_json(tmp_path / "a.mcap", 3), *FPS)
    assert (assert_sound(merged), set(tasks_of(merged))) == ([3], {"fold"})
    np.testing.assert_array_equal(rows_of(merged)["action"], marks.actions(3, 6))


def test_json_keys_are_names_in_whatever_order_they_come(tmp_path):
    def command(frame):
        pairs = [("wrist", 0.5), ("sent", {"sec": 7, "nsec": 7}), ("seq", 7), ("elbow", frame / 8)]
        return dict(pairs[:: -1 if frame % 2 else 1])

    path = bags.write_json(tmp_path / "a.mcap", 3, others={"/arm/command": command})
    (episode,) = read_all(path, action="/arm/command")
    assert episode.rows["action"].to_pylist() == [[frame / 8, 0.5] for frame in range(6)]
    assert episode.names["action"] == ["elbow", "wrist"]


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (b"[0.5, null]", "action-not-finite"),
        (b"[0.5, ", "file-truncated"),
        (b"[" * 40 + b"]" * 40, "limit-exceeded"),
        (b"[" * 100_000, "limit-exceeded"),
    ],
    ids=["null", "cut", "deep", "very deep"],
)
def test_bad_json_is_named(tmp_path, cli, message, code):
    path = bags.write_json(tmp_path / "a.mcap", 3, others={"/arm/command": lambda _: message})
    assert findings_of(cli, path, code, action="/arm/command")


# Four blocks of colour, which survive the halved colour resolution of these encodings.
COLOURS = np.array([[(200, 30, 30), (30, 200, 30)], [(30, 30, 200), (220, 220, 40)]], np.uint8)
PICTURE = COLOURS.repeat(16, axis=0).repeat(18, axis=1)


def stored_rows(encoding):
    """By the formulas of BT.601, and the byte orders of V4L2."""
    red, green, blue = np.moveaxis(PICTURE / 255, -1, 0)
    y = 16 + 65.481 * red + 128.553 * green + 24.966 * blue
    u = (128 - 37.797 * red - 74.203 * green + 112 * blue)[:, ::2]
    v = (128 + 112 * red - 93.786 * green - 18.214 * blue)[:, ::2]
    if encoding.startswith("bayer"):
        channels = np.array(["rgb".index(letter) for letter in encoding[6:10]]).reshape(2, 2)
        mosaic = np.take_along_axis(PICTURE, np.tile(channels, (16, 18))[..., None], 2)[..., 0]
        return mosaic if encoding.endswith("8") else (mosaic.astype("<u2") << 8).view("u1")
    if encoding.startswith("nv"):
        pairs = np.stack([u, v] if encoding == "nv12" else [v, u], -1)[::2].reshape(16, -1)
        return np.vstack([y, pairs]).round().astype("u1")
    left, right = y[:, ::2], y[:, 1::2]
    order = [left, u, right, v] if "yuy" in encoding else [u, left, v, right]
    return np.stack(order, -1).reshape(32, -1).round().astype("u1")


def write_raw(path, encoding, rows, step):
    data = base64.b64encode(rows.tobytes()).decode()
    message = {"width": 36, "height": 32, "encoding": encoding, "step": step, "data": data}
    return bags.write_json(path, 3, 2, {"/front": lambda _: message})


@pytest.mark.parametrize("padding", [0, 12])
@pytest.mark.parametrize(
    "encoding",
    ["yuyv", "yuv422_yuy2", "uyvy", "yuv422", "nv12", "nv21", "bayer_grbg16"]
    + [f"bayer_{pattern}8" for pattern in ("rggb", "bggr", "gbrg", "grbg")],
)
def test_raw_encodings_keep_their_colours(tmp_path, encoding, padding):
    rows = np.pad(stored_rows(encoding), ((0, 0), (0, padding)), constant_values=255)
    path = write_raw(tmp_path / "a.mcap", encoding, rows, rows.shape[1])
    picture = pictures_of(path)["front"][0]
    assert picture.shape == PICTURE.shape
    inner = np.ix_([4, 11, 20, 31], [0, 13, 22, 35])
    np.testing.assert_allclose(picture[inner], PICTURE[inner], atol=4)


def test_a_step_may_count_the_colour_plane_but_must_fit_the_bytes(tmp_path, cli):
    path = write_raw(tmp_path / "a.mcap", "nv12", stored_rows("nv12"), 54)
    np.testing.assert_allclose(pictures_of(path)["front"][0][8::16, 9::18], COLOURS, atol=4)
    path = write_raw(tmp_path / "b.mcap", "yuyv", stored_rows("yuyv")[1:], 72)
    assert "cannot have 2,232 bytes" in findings_of(cli, path, "picture-undecodable")[0]["problem"]


def coded(form, data):
    return {"format": form, "data": base64.b64encode(data).decode()}


@pytest.mark.parametrize(
    ("form", "is_swapped", "is_open"),
    [
        ("rgb8; tiff compressed ", True, False),
        ("bgr8; tiff compressed ", False, False),
        ("rgb8; png compressed bgr8", False, False),
        ("bgr8; png compressed rgb8", True, False),
        ("png compressed rgb8", True, False),
        ("rgb8; png compressed", False, True),
        ("png", False, False),
    ],
)
def test_colours_are_swapped_where_opencv_was_given_rgb(
    tmp_path, merge, cli, form, is_swapped, is_open
):
    def message(frame):
        picture = marks.picture(3, frame)[..., :: -1 if is_swapped else 1]
        data = io.BytesIO()
        Image.fromarray(picture).save(data, "TIFF" if "tiff" in form else "PNG")
        return coded(form, data.getvalue())

    path = bags.write_json(tmp_path / "a.mcap", 3, others={"/front": message})
    assert assert_sound(merge(path, *FPS, *["--set=channel_order=rgb"] * is_open)) == [3]
    assert bool(findings_of(cli, path, "setting-needed")) == is_open
    assert findings_of(cli, path, "setting-needed", channel_order="rgb") == []


@pytest.mark.parametrize("stored", ["", "bayer_rggb8", "mono8"])
def test_a_mosaic_that_ros_made_grey_is_given_no_colours(tmp_path, stored):
    pixels = stored_rows("bayer_rggb8")
    message = coded(f"bayer_rggb8; jpeg compressed {stored}", image_file(pixels))
    path = bags.write_json(tmp_path / "a.mcap", 3, 2, {"/front": lambda _: message})
    wanted = [pixels[8, 8]] * 3 if stored == "mono8" else COLOURS[0, 0]
    np.testing.assert_allclose(pictures_of(path)["front"][0][8, 8], wanted, atol=4)


@pytest.mark.parametrize(
    ("encoding", "pixel_bytes", "doubt"),
    [
        ("8UC3", 3, "which channel is red"),
        ("bgr8", 3, None),
        ("mono16", 2, "brightness"),
        ("16UC1", 2, None),
    ],
)
def test_an_encoding_that_leaves_its_meaning_open_is_a_question(
    tmp_path, cli, encoding, pixel_bytes, doubt
):
    rows = np.full((32, 36 * pixel_bytes), 90, "u1")
    path = write_raw(tmp_path / "a.mcap", encoding, rows, rows.shape[1])
    findings = findings_of(cli, path, "setting-needed")
    assert [doubt in finding["problem"] for finding in findings] == [True] * bool(doubt)


@pytest.mark.parametrize("spelled", [int, str])
@pytest.mark.parametrize(
    ("frames_late", "is_noted", "is_asked"),
    [(0, False, False), (2, True, False), (5, False, True), (10**6, False, False)],
)
def test_pictures_that_reach_the_log_late_are_named(
    tmp_path, spelled, frames_late, is_noted, is_asked
):
    def message(frame):
        taken = divmod(1_700_000_000 * 10**9 + (frame - frames_late) * 33_333_333, 10**9)
        stamp = dict(zip(("sec", "nsec"), map(spelled, taken), strict=True))
        return coded("png", image_file(marks.picture(3, frame))) | {"timestamp": stamp}

    path = bags.write_json(tmp_path / "a.mcap", 3, 12, {"/front": message})
    (episode,) = read_all(path, fps=30)
    said = ["is paired with" in str(texts) for texts in (episode.notes, episode.findings)]
    assert said == [is_noted, is_asked]
    if is_asked:
        (episode,) = read_all(path, fps=30, clock="message")
        assert "is paired with" not in str(episode.findings)


def rvl(image):
    numbers, before = [], 0
    runs = [list(run) for _, run in itertools.groupby([0, *image.ravel().tolist()], bool)]
    runs[0].pop()
    for run in runs + [[]] * (len(runs) % 2):
        numbers.append(len(run))
        for pixel in filter(None, run):
            numbers.append(2 * abs(pixel - before) - (pixel < before))
            before = pixel
    digits = [[int(digit) for digit in reversed(f"{number:o}")] for number in numbers]
    text = "".join(f"{n + 8 * (at + 1 < len(own)):x}" for own in digits for at, n in enumerate(own))
    words = np.frombuffer(bytes.fromhex(text + "0" * (-len(text) % 8)), ">u4")
    return struct.pack("<II", *image.shape[::-1]) + words.astype("<u4").tobytes()


@settings(max_examples=60)
@given(arrays(np.uint16, (3, 5), elements=st.sampled_from([0, 0, 1, 700, 65535])), st.binary())
def test_rvl_gives_back_its_pixels_and_names_damage(image, noise):
    whole = bytes(12) + rvl(image)
    np.testing.assert_array_equal(depth_image(whole, "16uc1", True), image)
    with pytest.raises(Unreadable):
        depth_image(whole[:-4], "16uc1", True)
    with contextlib.suppress(Unreadable):
        assert depth_image(whole[:20] + noise, "16uc1", True).shape == image.shape


def test_rvl_is_laid_out_as_ros_does_it():
    """One zero and two pixels, with the steps +5 and -1: the nibbles are 1, 2, a 1, and 1."""
    data = bytes(12) + struct.pack("<III", 3, 1, 0x12A11000)
    assert depth_image(data, "16uc1", True).tolist() == [[0, 5, 4]]


@pytest.mark.parametrize("codec", ["", " png", " rvl"])
@pytest.mark.parametrize("pixels", ["32FC1", "16UC1"])
def test_compressed_depth_keeps_its_distances(tmp_path, pixels, codec):
    metres = np.tile(np.linspace(0.5, 3, 32), (16, 1))
    stored = (10100 / metres - 1009 if pixels == "32FC1" else metres * 1000).astype(np.uint16)
    stored[4:9, :5] = metres[4:9, :5] = 0
    data = struct.pack("<iff", 0, 10100, -1009) + (rvl if "rvl" in codec else image_file)(stored)
    message = coded(f"{pixels}; compressedDepth{codec}", data)
    path = bags.write_json(tmp_path / "a.mcap", 3, 2, {"/depth": lambda _: message})
    unit = read_all(path)[0].cameras["observation.images.depth"].depth.unit
    seen = pictures_of(path)["depth"][1] / {"m": 1, "mm": 1000}[unit]
    np.testing.assert_allclose(seen, metres, atol=0.001)


def test_float_depth_without_its_scale_is_refused(tmp_path, check):
    message = coded("32FC1; compressedDepth", bytes(12) + image_file(np.ones((16, 16), "u2")))
    path = bags.write_json(tmp_path / "a.mcap", 3, 2, {"/depth": lambda _: message})
    assert check(path, *FPS) == {("picture-undecodable", 0)}


def avif_files(count):
    for picture in marks.pictures(3, count):
        Image.fromarray(picture).save(data := io.BytesIO(), "AVIF", speed=10)
        yield data.getvalue()


def h264_packets(count):
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width, encoder.pix_fmt = *marks.SIZE, "yuv420p"
    encoder.options = {"tune": "zerolatency", "g": "4"}
    for at, picture in enumerate(marks.pictures(3, count)):
        frame = av.VideoFrame.from_ndarray(picture, "rgb24")
        frame.pts = at
        yield from map(bytes, encoder.encode(frame))


@pytest.mark.parametrize(
    ("form", "encode"),
    [("h264", h264_packets), ("bgr8; H.264 compressed", h264_packets), ("avif", avif_files)],
)
def test_a_compressed_image_may_be_video_or_avif(tmp_path, form, encode):
    sent = {frame: {"format": form, "data": data} for frame, data in enumerate(encode(10))}
    topics = {
        "/front": ("CompressedImage", "string format\nuint8[] data", sent),
        "/cmd": ("Float64MultiArray", "float64[] data", {at: {"data": [0.5]} for at in sent}),
    }
    path = logs.write_topics(tmp_path / "a.mcap", topics)
    images = pictures_of(path, fps=30)["front"]
    assert list(map(marks.read_picture, images)) == [(3, frame) for frame in range(10)]


@pytest.mark.parametrize(
    "message",
    [
        lambda time: {"ts": 1.7e9 + time, "x": time / 10, "y": 0.5},
        lambda time: {"name": ["x", "x", "y"], "position": [time / 10, 0.5]},
    ],
    ids=["a clock", "a name twice"],
)
def test_a_state_holds_only_its_values(tmp_path, message):
    path = logs.write_timed(
        tmp_path / "a.mcap", logs.timed_arm(30) | {"/ee": logs.at_rate(30, message)}
    )
    state = read_all(path, fps=30, state="/ee")[0].rows["observation.state"].to_pylist()
    np.testing.assert_allclose(state, [[frame / 300, 0.5] for frame in range(90)])


@pytest.mark.parametrize(
    "arm",
    [
        {"joints": [{"name": name, "position": 0.25} for name in "ab"]},
        {"joint_names": ["a", "b"], "points": [{"positions": [0.25, 0.25]}]},
        {
            "joint_names": ["a", "b"],
            "interface_values": [{"interface_names": ["position"], "values": [0.25]}] * 2,
        },
    ],
)
def test_a_field_beside_a_list_of_joints_is_reported_and_can_be_read(tmp_path, cli, arm):
    commands = logs.at_rate(30, lambda time: arm | {"gripper": time / 10})
    path = logs.write_timed(tmp_path / "a.mcap", logs.timed_arm(30) | {"/arm/cmd": commands})
    assert "/arm/cmd:gripper" in unread_in(cli, path, fps=30, action="/arm/cmd")
    (episode,) = read_all(path, fps=30, action=["/arm/cmd", "/arm/cmd:gripper"])
    expected = [[0.25, 0.25, frame / 300] for frame in range(90)]
    np.testing.assert_allclose(episode.rows["action"].to_pylist(), expected)
    assert list(episode.names["action"]) == ["a", "b", "cmd:gripper"]


def test_a_text_among_a_messages_numbers_is_named(tmp_path):
    commands = logs.at_rate(30, lambda time: {"x": time / 10, "gripper": "open"})
    path = logs.write_timed(tmp_path / "a.mcap", logs.timed_arm(30) | {"/arm/cmd": commands})
    assert "/arm/cmd gives x, not gripper." in read_all(path, fps=30, action="/arm/cmd")[0].notes
