from dataclasses import replace

import numpy as np
import pytest

import robomill
from robomill.checks.dead_cameras import Subject
from robomill.checks.stills import rule_out_freezes
from robomill.core.settings import Source
from robomill.ingest import watching
from robomill.ingest.watching import Watch
from robomill.stats.cameras import sample_clip
from robomill.video.clip import Clip, Packets
from robomill.video.decode import FrameReader
from tests.kit.lerobot import CODECS, FRONT, write_lerobot, write_video
from tests.kit.motion import demonstration, episode_of, film

COUNT = 120
FRAMES = np.arange(COUNT)
STATE = np.sin(np.add.outer(FRAMES / 9, np.arange(6))).astype(np.float32) / 2
MOVING = film(STATE, 0)


def noisy(images, sigma=3):
    noise = np.random.default_rng(0).normal(0, sigma, images.shape)
    return (images + noise).clip(0, 255).astype(np.uint8)


def dark_from(frame):
    return np.where((frame > FRAMES)[:, None, None, None], MOVING, noisy(MOVING * 0 + 2, 1))


FILMS = {
    "moving": (MOVING, []),
    "a still scene": (noisy(MOVING[FRAMES * 0]), []),
    "frozen": (MOVING[FRAMES * 0], ["picture-frozen"]),
    "frozen from frame 40": (MOVING[FRAMES.clip(0, 40)], ["picture-frozen"]),
    "frozen for 40 frames": (MOVING[FRAMES.clip(40)], ["picture-frozen-briefly"]),
    "once a second": (MOVING[FRAMES // 30 * 30], ["picture-frozen"]),
    "covered": (dark_from(0), ["picture-black"]),
    "covered from frame 40": (dark_from(40), ["picture-black"]),
}


def watch(images, state=STATE, name="front", camera=None, **more):
    episode = episode_of(state, state, cameras={name: images}, **more)
    episode = replace(episode, cameras={name: camera}) if camera else episode
    return Watch(Subject(episode, name, name, 0, Source(path="a")))


def faults(images, *arguments, **options):
    own = watch(images, *arguments, **options)
    assert len(list(own.tapped().read())) == len(images)
    return own.faults()


def sampled(camera):
    with FrameReader(camera.clip.path) as reader:
        return sample_clip(reader, camera.clip)


def codes(findings):
    return [finding.code for finding in findings]


@pytest.mark.parametrize("name", FILMS)
def test_every_image_that_is_read_is_checked(name):
    images, wanted = FILMS[name]
    assert codes(faults(images)) == wanted


@pytest.mark.parametrize("codec", CODECS)
@pytest.mark.parametrize("name", FILMS)
@pytest.mark.varied
def test_a_video_is_judged_alike_whether_it_is_copied_or_decoded(tmp_path, name, codec):
    images, wanted = FILMS[name]
    write_video(tmp_path / "a.mp4", [MOVING[:9], images], codec=codec)
    camera = Packets(Clip(tmp_path / "a.mp4", 9, COUNT), images.shape[1:3])
    assert codes(faults(images, camera=camera)) == wanted
    assert codes(watch(images, camera=camera).faults()) == wanted
    assert codes(watch(images, camera=camera).faults(sampled(camera))) == wanted


@pytest.mark.parametrize("codec", CODECS)
def test_nothing_more_is_decoded_of_a_moving_video(tmp_path, monkeypatch, codec):
    write_video(tmp_path / "a.mp4", [MOVING], codec=codec)
    monkeypatch.setattr(watching, "clip_pictures", None)
    camera = Packets(Clip(tmp_path / "a.mp4", 0, COUNT), MOVING.shape[1:3])
    assert watch(MOVING, camera=camera).faults(sampled(camera)) == []


def fading(tmp_path, frames, codec):
    """So plain a video that its packets' sizes tell nothing."""
    images = (np.add.outer(np.arange(64), np.arange(64)) + 20 + 2 * frames[:, None, None])[
        ..., None
    ]
    images = images.repeat(3, axis=3).astype(np.uint8)
    write_video(tmp_path / "a.mp4", [images], codec=codec)
    camera = Packets(Clip(tmp_path / "a.mp4", 0, len(frames)), (64, 64))
    return watch(images, STATE[: len(frames)], camera=camera), sampled(camera)


@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_samples_that_all_differ_spare_decoding_a_short_clip(tmp_path, monkeypatch, codec):
    own, samples = fading(tmp_path, FRAMES[:30], codec)
    monkeypatch.setattr(watching, "clip_pictures", None)
    assert own.faults(samples) == []


@pytest.mark.parametrize("first", range(23))
def test_no_freeze_fits_between_such_samples(tmp_path, first):
    frames = FRAMES[:30] - (FRAMES[:30] - first).clip(0, 7)
    _, samples = fading(tmp_path, frames, "h264")
    assert not rule_out_freezes(samples, 8)


@pytest.mark.parametrize(
    ("rate", "code"),
    [(1, "picture-frozen"), (6, "camera-slow"), (15, "camera-slow"), (20, "camera-slow")],
)
def test_a_slow_camera_is_told_by_its_rate(rate, code):
    (fault,) = faults(noisy(MOVING)[FRAMES * rate // 30 * 30 // rate])
    said = float(fault.problem.split()[4])
    assert (fault.code, said) == (code, pytest.approx(rate, rel=0.02))


def test_a_render_stands_still_while_the_robot_rests():
    waited = FRAMES.clip(0, 30)
    jitter = np.random.default_rng(0).normal(0, 0.01, STATE.shape).astype(np.float32)
    assert faults(MOVING[waited], STATE[waited]) == []
    assert faults(MOVING[FRAMES * 0], STATE[0] + jitter) == []
    assert faults(MOVING[FRAMES * 0], STATE[0] + STATE / 5000) == []
    assert faults(MOVING[FRAMES // 30 * 30], STATE[FRAMES // 30 * 30]) == []


@pytest.mark.parametrize(
    ("name", "labels", "is_frozen"),
    [
        ("cam_left_wrist", None, False),
        ("cam_right_wrist", None, True),
        ("exterior_left", None, True),
        ("robot0_eye_in_hand", None, False),
        ("left_wrist", ("right", "left"), True),
        ("right_wrist", ("right", "left"), False),
    ],
)
def test_the_camera_of_a_resting_arm_may_stand_still(name, labels, is_frozen):
    state = np.hstack([STATE * 0, demonstration(0, COUNT)[1]])
    names = {"observation.state": [f"{side}_{at}" for side in labels or () for at in range(6)]}
    assert bool(faults(MOVING[FRAMES * 0], state, name, names=names)) == is_frozen


def test_images_that_nothing_reads_are_looked_at_until_they_change():
    assert codes(watch(FILMS["frozen"][0]).faults()) == ["picture-frozen"]
    assert codes(watch(FILMS["covered"][0]).faults()) == ["picture-black"]
    assert watch(FILMS["frozen from frame 40"][0]).faults() == []


def dead_second(root):
    def freeze(episode, frames):
        return frames[np.arange(20).clip(0, 4 if episode == 1 else 20)]

    return write_lerobot(root, [20] * 12, cameras=[FRONT], pictures=freeze)


@pytest.mark.parametrize("options", [{}, {"resample": 90}, {"image_size": [32, 32]}])
@pytest.mark.varied
def test_a_dead_camera_is_quarantined_also_when_its_clip_is_reused(tmp_path, options):
    source, project = dead_second(tmp_path / "a"), {"on_invalid": "quarantine"}
    for limit in (1, 2):
        merged = robomill.merge(
            source, tmp_path / "out", action_range=[-limit, limit], **project, **options
        )
        errors = [
            (f.code, f.episode, f.frames) for f in merged.report.findings if f.severity == "error"
        ]
        assert errors == [("picture-frozen", 1, (4, 20))]


def test_a_camera_under_keep_is_only_warned_of(tmp_path, check):
    source = dead_second(tmp_path / "a")
    assert check(source) == {("picture-frozen", 1)}
    assert check(source, "--keep", FRONT, severity="warning") == {("picture-constant", 1)}
