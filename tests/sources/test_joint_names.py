"""Joints keep one order, whoever speaks first and whether or not their names fit."""

import json

import pytest

from tests.kit.lerobot import STATE, write_lerobot
from tests.kit.logs import at_rate, joints, timed_arm, write_timed
from tests.kit.reading import FPS, read_all


@pytest.mark.parametrize("delay", [-0.001, 0.001])
@pytest.mark.parametrize(
    ("one", "other"), [(["z", "y"], ["finger"]), (["left_b", "left_a"], ["right_b", "right_a"])]
)
def test_publishers_of_one_topic_have_one_order(tmp_path, delay, one, other):
    states = at_rate(30, lambda _: joints(**dict.fromkeys(one, 1.0)))
    states |= at_rate(30, lambda _: joints(**dict.fromkeys(other, 2.0)), delay)
    (episode,) = read_all(write_timed(tmp_path / "a.mcap", timed_arm() | {"/joint_states": states}))
    assert episode.names[STATE] == [*one, *other]
    assert episode.rows[STATE][0].as_py() == [1] * len(one) + [2] * len(other)


@pytest.mark.parametrize(
    ("fields", "taken"),
    [
        (["thumb", "index", "middle"], [0, 1, 2]),
        (["left_thumb", "left_index", "frame_index"], [0, 1]),
        (["x", "index", "y"], [0, 2]),
    ],
)
def test_index_is_a_finger_only_among_fingers(tmp_path, fields, taken):
    hand = at_rate(30, lambda _: {name: at for at, name in enumerate(fields)})
    path = write_timed(tmp_path / "a.mcap", timed_arm() | {"/hand": hand})
    assert read_all(path, action=["/hand"])[0].rows["action"][0].as_py() == taken


def log_listing(path, names, take):
    states = at_rate(30, lambda t: {"name": names, "position": [take, t, 0.5]})
    write_timed(path / "a.mcap", timed_arm() | {"/joint_states": states})


def dataset_listing(path, names, take):
    write_lerobot(path, [8], take)
    info = json.loads((path / "meta/info.json").read_text())
    info["features"][STATE]["names"] = [*names, "d"] if names else None
    (path / "meta/info.json").write_text(json.dumps(info))


@pytest.mark.parametrize("write", [log_listing, dataset_listing])
@pytest.mark.parametrize(
    ("orders", "is_refused"),
    [
        (["abcm", "abcm"], False),
        (["abcm", "abc"], False),
        (["abcm", "cabm"], True),
        (["mabc", "macb"], True),
        (["ab", "ba"], True),
        (["abc", "cabm"], True),
        (["", "abcm", "cabm"], True),
    ],
    ids=str,
)
@pytest.mark.varied
def test_names_that_do_not_fit_still_show_another_order(tmp_path, check, write, orders, is_refused):
    for take, order in enumerate(orders):
        write(tmp_path / f"in/{take}", list(order), take + 1)
    assert {code for code, _ in check(tmp_path / "in", *FPS)} == (
        {"joint-order"} if is_refused else set()
    )


def test_such_names_must_not_change_within_a_log(tmp_path, check):
    states = at_rate(30, lambda t: {"name": list("abm" if t < 1 else "bam"), "position": [t, 0.5]})
    path = write_timed(tmp_path / "a.mcap", timed_arm() | {"/joint_states": states})
    assert check(path, *FPS) == {("shape-mismatch", 0)}
