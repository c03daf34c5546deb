import pytest

from tests.kit import marks, recorders
from tests.kit.formats import image_file
from tests.kit.oracle import assert_sound, rows_of, tasks_of
from tests.kit.reading import FPS, read_all

PLACE = "close_the_drawer/success_episodes/val/1112/data/trajectory.hdf5"


def arms(**widths):
    return {f"{arm}/{key}": n for arm in ("master", "puppet") for key, n in widths.items()}


# Each robot's keys, the width of its action, and whether its cameras give BGR.
ROBOTS = {
    "franka": (arms(joint_position=8) | {"puppet/end_effector": 6}, 8, True),
    "ur": (arms(joint_position=7) | {"puppet/end_effector": 6}, 7, True),
    "two frankas": (arms(joint_position=16) | {"puppet/end_effector": 12}, 16, True),
    "agilex": (arms(joint_position_left=7, joint_position_right=7), 14, False),
    "tien kung": (arms(joint_position=16), 16, False),
    "tien kung with hands": (arms(joint_position=14, end_effector=12), 26, False),
}


@pytest.mark.parametrize("robot", ROBOTS)
def test_every_robots_colours_come_out_right(tmp_path, merge, robot):
    shapes, width, is_bgr = ROBOTS[robot]
    pictures = marks.pictures(4, 6)
    files = (
        [image_file(p, "JPEG") for p in pictures] if is_bgr else recorders.opencv_jpegs(pictures)
    )
    merged = merge(recorders.write_robomind(tmp_path / PLACE, 4, shapes, files), *FPS)
    assert (assert_sound(merged), rows_of(merged)["action"].shape) == ([4], (6, width))


@pytest.mark.parametrize("robot", ["franka", "agilex"])
def test_bare_pixels_are_in_the_cameras_own_order(tmp_path, merge, robot):
    shapes, _, is_bgr = ROBOTS[robot]
    pixels = [p[..., :: -1 if is_bgr else 1].tobytes() for p in marks.pictures(4, 2, (480, 640))]
    path = recorders.write_robomind(tmp_path / "a.hdf5", 4, shapes, pixels, 2)
    assert assert_sound(merge(path, *FPS)) == [4]


def test_folders_tell_the_task_split_and_outcome_also_after_a_move(tmp_path, merge):
    files = list(map(image_file, marks.pictures(4, 6)))
    path = recorders.write_robomind(tmp_path / "in" / PLACE, 4, ROBOTS["ur"][0], files)
    (episode,) = read_all(path)
    assert (episode.splits, episode.success) == (["val"], True)
    assert set(tasks_of(merge(tmp_path / "in", *FPS))) == {"close the drawer"}
    (tmp_path / "in/close_the_drawer").rename(tmp_path / "in/open_it")
    assert set(tasks_of(merge(tmp_path / "in", *FPS))) == {"open it"}


def test_simulated_episodes_are_refused_with_the_cause(tmp_path, cli):
    files = list(map(image_file, marks.pictures(4, 6)))
    path = recorders.write_robomind(tmp_path / "a.hdf5", 4, {"franka/joint_position": 8}, files)
    assert "another rate" in cli("check", path).out
