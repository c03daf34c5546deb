"""What is copied and what is encoded again, and what the joined file is like."""

import os

import av
import numpy as np
import pytest
import xxhash

from robomill.core.errors import SourceChanged
from robomill.core.findings import Unreadable
from robomill.core.settings.schema import Video
from robomill.stats.cameras import Histogram, sample_clip
from robomill.video import copying
from robomill.video.clip import Clip, can_copy, clip_pictures, track_header
from robomill.video.copying import clip_checksum
from robomill.video.decode import FrameReader
from robomill.video.encode import encode_pictures, keeping_priority
from robomill.video.index import read_index
from robomill.video.join import BYTES_PER_FILE, BYTES_PER_FRAME, join_clips
from tests.kit import marks
from tests.kit.videos import (
    CODINGS,
    COLOURS,
    TURNS,
    UPRIGHT,
    Part,
    assert_alike,
    join,
    seek,
    set_matrix,
    shown,
    write_parts,
)

PICTURES = marks.pictures(1, 12)
OPEN_ENDED = {"h264_open_gop", "h264_refresh", "hevc", "hevc_open_gop", "mpeg4_b_frames"}


@pytest.mark.parametrize("coding", CODINGS)
def test_a_clip_is_copied_unless_its_key_frames_need_other_frames(tmp_path, coding):
    clip = Clip(write_parts(tmp_path / "a.mp4", [Part(coding)] * 2), 12, 12)
    assert can_copy(clip) == (coding not in OPEN_ENDED)
    if can_copy(clip):
        join([clip, clip], tmp_path / "b.mp4", 30)
        assert clip_checksum(Clip(tmp_path / "b.mp4", 12, 12)) == clip_checksum(clip)
        assert clip_checksum(Clip(clip.path, 0, 12)) != clip_checksum(clip)
        samples = read_index(tmp_path / "b.mp4").samples
        added = (tmp_path / "b.mp4").stat().st_size - samples.sizes.sum()
        assert added <= BYTES_PER_FILE + len(track_header(clip)) + 24 * BYTES_PER_FRAME


@pytest.mark.parametrize(
    ("usual", "other"),
    [("h264", "h264_baseline"), ("hevc_closed", "hevc_short"), ("av1", "av1_long")],
)
def test_headers_in_packets_stay_with_their_clip(tmp_path, usual, other):
    parts = [Part(usual), Part(other), Part(other, headers="never"), Part(usual)]
    video = write_parts(tmp_path / "a.mp4", parts)
    first, brings, inherits, restores = (Clip(video, 12 * at, 12) for at in range(4))
    assert list(map(can_copy, (first, brings, inherits, restores))) == [True, True, False, True]
    assert not can_copy(Clip(video, 0, 24))
    assert track_header(first) == track_header(restores) != track_header(brings)
    assert_alike(list(clip_pictures(inherits)), marks.pictures(1, 36)[24:])


@pytest.mark.parametrize("turn", TURNS)
@pytest.mark.parametrize("header", [b"tkhd", b"mvhd"])
def test_pictures_are_turned_as_the_display_matrix_says(tmp_path, turn, header):
    video = write_parts(tmp_path / "a.mp4", [Part(count=2)], turn=turn)
    set_matrix(video, UPRIGHT)
    set_matrix(video, turn, header)
    clip = Clip(video, 0, 2)
    assert (read_index(video).picture_size, can_copy(clip)) == (marks.SIZE, turn == UPRIGHT)
    assert_alike(list(clip_pictures(clip)), PICTURES[:2])
    small = next(clip_pictures(clip, (24, 40)))
    assert (small.shape, marks.read_picture(small)) == ((24, 40, 3), (1, 0))


def test_a_slanted_video_is_refused(tmp_path):
    video = write_parts(tmp_path / "a.mp4", [Part(count=2)])
    set_matrix(video, (0.866, 0.5, -0.5, 0.866))
    with pytest.raises(Unreadable, match="30 degrees"):
        read_index(video)


@pytest.mark.parametrize("colours", COLOURS)
@pytest.mark.parametrize("coding", ["h264", "av1", "mpeg4"])  # The last has its tags in the MP4.
def test_colours_follow_their_tags_and_are_copied_if_no_reader_needs_those(
    tmp_path, coding, colours
):
    clip = Clip(write_parts(tmp_path / "a.mp4", [Part(coding, 2, colours=colours)]), 0, 2)
    is_plain = colours in ("untagged", "bt601") or (coding, colours) == ("h264", "bt601_full")
    assert can_copy(clip) == is_plain
    assert_alike(list(clip_pictures(clip)), PICTURES[:2])
    assert_alike(list(clip_pictures(clip, marks.SIZE)), PICTURES[:2])
    encode_pictures(clip_pictures(clip), tmp_path / "b.mp4", 30, Video(crf=10))
    assert can_copy(Clip(tmp_path / "b.mp4", 0, 2))
    assert_alike(shown(tmp_path / "b.mp4")[1], PICTURES[:2])


def test_a_clip_without_a_key_frame_is_sampled(tmp_path):
    video = write_parts(tmp_path / "a.mp4", [Part("h264_b_frames")])
    with FrameReader(video) as reader:
        mean = Histogram.of(sample_clip(reader, Clip(video, 2, 3)).images).stats(None)["mean"]
    assert np.ravel(mean) == pytest.approx(PICTURES[2].mean(axis=(0, 1)) / 255, abs=0.02)


def _record_hevc(path, pixel_format):
    """LeRobot's HEVC has a frame before each key frame that follows it in the file."""
    with av.open(str(path), "w") as container:
        options = {"g": "2", "x265-params": "log-level=none:pools=none:b-adapt=0:scenecut=0"}
        stream = container.add_stream("libx265", 30, options)
        (stream.height, stream.width), stream.pix_fmt = marks.SIZE, pixel_format
        for picture in PICTURES:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))
    assert (np.diff(read_index(path).packets) < 0).any()
    return Clip(path, 0, len(PICTURES))


def test_recorded_hevc_is_copied_only_as_depth_which_is_read_with_a_margin(tmp_path):
    assert not can_copy(_record_hevc(tmp_path / "colour.mp4", "yuv420p"))
    depth = _record_hevc(tmp_path / "depth.mp4", "gray12le")
    assert can_copy(depth)
    join([depth, depth], tmp_path / "joined.mp4", 30)
    with av.open(str(tmp_path / "joined.mp4")) as container:
        for at, codes in enumerate([*clip_pictures(depth)] * 2):
            assert np.array_equal(seek(container, at / 30, margin=1).to_ndarray(), codes)


def _record(path, pictures, fps, codec):
    """Encode an episode as LeRobot does, with FFmpeg's own time scale and B-frames."""
    with keeping_priority(), av.open(str(path), "w") as container:
        encoder = {"h264": "libx264", "av1": "libsvtav1"}[codec]
        stream = container.add_stream(encoder, fps, {"g": "2", "crf": "15"})
        stream.height, stream.width = marks.SIZE
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode(None))


def _append(paths, target):
    """Join files as LeRobot's merge does: FFmpeg's concat demuxer, and packets as they come."""
    listing = target.with_suffix(".ffconcat")
    listing.write_text("".join(f"file {path.name}\n" for path in paths))
    with av.open(str(listing), format="concat") as source, av.open(str(target), "w") as joined:
        stream = joined.add_stream_from_template(source.streams.video[0], opaque=True)
        stream.time_base = source.streams.video[0].time_base
        for packet in filter(lambda packet: packet.size, source.demux()):
            packet.stream = stream
            joined.mux(packet)
    return target


@pytest.mark.parametrize("fps", [20, 30])
@pytest.mark.parametrize("codec", ["h264", "av1"])
@pytest.mark.parametrize("is_copied", [True, False])
def test_ffmpeg_appends_our_file_and_a_recorded_one_in_either_order(
    tmp_path, fps, codec, is_copied
):
    recorded, clip, ours = (tmp_path / f"{name}.mp4" for name in ("recorded", "clip", "ours"))
    _record(recorded, marks.pictures(2, 7), fps, codec)
    if is_copied:
        _record(clip, PICTURES, fps, codec)
    else:
        encode_pictures(PICTURES, clip, fps, Video(codec=codec))
    join([Clip(clip, 0, 12)], ours, fps)
    takes = {ours: [(1, at) for at in range(12)], recorded: [(2, at) for at in range(7)]}
    for order in ([ours, recorded], [recorded, ours]):
        times, pictures = shown(_append(order, tmp_path / "both.mp4"))
        assert times == pytest.approx(np.arange(19) / fps, abs=1e-4)
        assert list(map(marks.read_picture, pictures)) == takes[order[0]] + takes[order[1]]


@pytest.mark.skipif(not hasattr(os, "sched_getscheduler"), reason="needs Linux")
def test_encoding_av1_as_root_leaves_no_real_time_thread(tmp_path):
    encode_pictures(marks.pictures(1, 4), tmp_path / "a.mp4", 30, Video(codec="av1"))
    assert os.sched_getscheduler(0) == os.SCHED_OTHER


def test_the_size_of_the_blocks_changes_neither_copy_nor_checksum(tmp_path, monkeypatch):
    clip = Clip(write_parts(tmp_path / "a.mp4", [Part()] * 2), 12, 12)
    join([clip, clip], tmp_path / "large.mp4", 30)
    checksum = clip_checksum(clip)
    monkeypatch.setattr(copying, "_BLOCK_BYTES", 77)
    join([clip, clip], tmp_path / "small.mp4", 30)
    assert (tmp_path / "small.mp4").read_bytes() == (tmp_path / "large.mp4").read_bytes()
    assert clip_checksum(clip) == checksum


def test_a_source_that_lost_its_end_is_not_joined(tmp_path):
    clip = Clip(tmp_path / "b.mp4", 0, 12)
    join([Clip(write_parts(tmp_path / "a.mp4", [Part()]), 0, 12)], clip.path, 30)
    checksum = clip_checksum(clip)
    os.truncate(clip.path, clip.path.stat().st_size - 1)
    assert clip_checksum(clip) != checksum
    with pytest.raises(SourceChanged, match="shrank"):
        join([clip], tmp_path / "c.mp4", 30)


@pytest.mark.parametrize("firsts", [[0, 12, 24], [12], [24, 0]])
def test_copying_any_clips_of_a_video_gives_the_digest_of_all_of_it(tmp_path, firsts):
    video = write_parts(tmp_path / "a.mp4", [Part()] * 3)
    wanted = [Clip(video, first, 12) for first in firsts]
    with copying.ClipReader({video}) as reader:
        taken = join_clips(wanted, tmp_path / "b.mp4", 30, reader)
    assert reader.digests == {video: xxhash.xxh3_128_hexdigest(video.read_bytes())}
    assert taken == [clip_checksum(Clip(tmp_path / "b.mp4", 12 * n, 12)) for n in range(len(taken))]
