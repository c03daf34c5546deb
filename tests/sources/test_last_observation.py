"""T actions with T + 1 observations."""

import h5py
import numpy as np
import pytest

from robomill.core.findings import Unreadable
from tests.kit import marks
from tests.kit.oracle import assert_sound, rows_of
from tests.kit.reading import FPS, findings_of, notes_of, read_all
from tests.kit.recorders import write_pictures, write_table, write_video

T = 10


def arrays(states, images):
    """The reward and the flag come with the last observation, as a simulator gives them."""
    ends = np.arange(states) == states - 1
    values = {"action": marks.actions(1, T), "qpos": marks.states(1, states)}
    return values | {"reward": 1.0 + ends, "success": ends, "top": marks.pictures(1, images)}


def npz(folder, values):
    np.savez(folder / "a.npz", **values)


def npy(folder, values):
    for key, own in values.items():
        np.save(folder / f"{key}.npy", own)


def hdf5(folder, values):
    with h5py.File(folder / "a.hdf5", "w") as file:
        file["observations/qpos"] = values.pop("qpos")
        file.update(values)


def robomimic(folder, values):
    with h5py.File(folder / "a.hdf5", "w") as file:
        demo = file.create_group("data/demo_0")
        demo["obs/state"], demo["obs/top"] = values.pop("qpos"), values.pop("top")
        demo.update(values)


def two_tables(folder, values):
    write_video(folder / "top.mp4", values.pop("top"))
    write_table(folder / "actions.csv", {"action": values.pop("action")})
    write_table(folder / "observations.csv", values)


def one_table(ending):
    def write(folder, values):
        write_pictures(folder / "top", 1, len(values.pop("top")))
        actions = np.empty(len(values["qpos"]), object)
        actions[:T] = values["action"].tolist()
        write_table(folder / f"a.{ending}", values | {"action": actions})

    write.__name__ = ending
    return write


WRITERS = [npz, npy, hdf5, robomimic, two_tables, *map(one_table, ("csv", "jsonl", "parquet"))]


@pytest.mark.parametrize("write", WRITERS)
def test_the_last_observation_goes_and_how_it_ended_stays(tmp_path, merge, write):
    (tmp_path / "in").mkdir()
    write(tmp_path / "in", arrays(T + 1, T + 1))
    merged = merge(tmp_path / "in", *FPS)
    rows = rows_of(merged)
    assert (assert_sound(merged), "after the last action" in notes_of(merged)) == ([1], True)
    np.testing.assert_array_equal(rows["action"], marks.actions(1, T))
    assert (rows["reward"].sum(), np.flatnonzero(rows["success"]).tolist()) == (T + 2, [T - 1])


@pytest.mark.parametrize("write", WRITERS[:6])
@pytest.mark.parametrize("lengths", [(T + 1, T), (T, T + 1)])
@pytest.mark.varied
def test_where_only_some_have_one_more_it_is_asked(tmp_path, cli, merge, write, lengths):
    (tmp_path / "in").mkdir()
    write(tmp_path / "in", arrays(*lengths))
    refused = cli("check", tmp_path / "in", *FPS)
    assert (refused.code, "--set last_step=drop" in refused.out) == (1, True)
    merged = merge(tmp_path / "in", *FPS, "--set", "last_step=drop")
    assert assert_sound(merged) == [1]
    np.testing.assert_array_equal(rows_of(merged)["action"], marks.actions(1, T))


@pytest.mark.parametrize("write", [npz, hdf5, two_tables])
def test_two_more_are_an_error(tmp_path, cli, write):
    write(tmp_path, arrays(T + 2, T + 2))
    assert findings_of(cli, tmp_path, "length-mismatch", fps=30)


def test_a_count_that_promises_another_action_is_believed(tmp_path, cli):
    robomimic(tmp_path, arrays(T + 1, T + 1))
    with h5py.File(tmp_path / "a.hdf5", "r+") as file:
        file["data/demo_0"].attrs["num_samples"] = T + 1
    assert findings_of(cli, tmp_path, "length-mismatch", fps=30)
    assert findings_of(cli, tmp_path, "length-mismatch", fps=30, last_step="drop") == []


def test_clocks_show_actions_that_lack_their_first_row(tmp_path):
    times = np.arange(T + 1) / 10
    write_table(tmp_path / "states.csv", {"time": times, "state": times})
    write_table(tmp_path / "actions.csv", {"time": times[1:], "action": times[1:]})
    with pytest.raises(Unreadable, match="half a step apart"):
        read_all(tmp_path)
