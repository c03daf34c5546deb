import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robomill.core.findings import Unreadable
from tests.kit import marks
from tests.kit.oracle import assert_sound
from tests.kit.reading import FPS, findings_of, pictures_of, read_all
from tests.kit.recorders import write_pictures, write_table, write_video

LENGTHS = (5, 7, 6)


def flags(rows, count):
    return np.isin(np.arange(count), rows)


def marks_of(lengths):
    ends, places = np.cumsum(lengths), np.arange(len(lengths))
    starts, count = ends - lengths, ends[-1]
    return [
        {"episode_id": np.repeat(places[::-1] + 3, lengths)},
        {"episode_starts": flags(starts, count)},
        {"is_last": flags(ends - 1, count)},
        {"terminals": flags(ends[:-1] - 1, count), "timeouts": flags([count - 1], count)},
        {"episode_starts": starts, "episode_lengths": np.array(lengths)},
        {"ep_starts": np.append(starts, count)},
        {"traj_lengths": np.array(lengths)},
        {"episode_ends": ends},
        {"episode_ends": ends - 1},
    ]


def stacked(make, lengths=LENGTHS):
    return np.concatenate([make(take, count) for take, count in enumerate(lengths, 1)])


def write(path, more, lengths=LENGTHS):
    columns = {"actions": stacked(marks.actions, lengths), "state": stacked(marks.states, lengths)}
    return save(path, columns | more)


def save(path, arrays):
    if path.suffix != ".hdf5":
        return write_table(path, arrays)
    with h5py.File(path, "w") as file:
        file.update(arrays)
    return path


def assert_parted(episodes, lengths=LENGTHS):
    assert len(episodes) == len(lengths)
    for take, (episode, count) in enumerate(zip(episodes, lengths, strict=True), 1):
        actions = episode.rows["action"].to_pylist()
        np.testing.assert_array_equal(actions, marks.actions(take, count))


@settings(max_examples=40)
@given(
    st.lists(st.integers(3, 9), min_size=2, max_size=5),
    st.integers(0, 8),
    st.sampled_from(["npz", "hdf5"]),
)
def test_every_way_to_mark_episodes_gives_the_same_ones(tmp_path_factory, lengths, way, ending):
    path = write(tmp_path_factory.mktemp("a") / f"a.{ending}", marks_of(lengths)[way], lengths)
    assert_parted(read_all(path), lengths)


@pytest.mark.parametrize("ending", ["csv", "parquet", "jsonl"])
def test_a_column_numbers_or_names_the_episodes_and_their_clocks_restart(tmp_path, ending):
    times = stacked(lambda _, count: np.arange(count) / 10)
    names = np.repeat(["b", "c", "a"], LENGTHS).tolist()
    episodes = read_all(write(tmp_path / f"a.{ending}", {"Episode": names, "time": times}))
    assert_parted(episodes)
    assert [episode.fps for episode in episodes] == [10] * 3
    path = write(tmp_path / f"b.{ending}", {"trial": np.repeat([4, 2, 9], LENGTHS)})
    assert len(read_all(path)) == 1
    assert_parted(read_all(path, episode_key="trial"))


@pytest.mark.parametrize("ending", ["npz", "hdf5"])
def test_images_and_outcomes_go_with_their_episodes(tmp_path, merge, ending):
    more = {"front": stacked(marks.pictures), "success": np.array([True, False, True])}
    path = write(tmp_path / f"a.{ending}", more | {"episode_ends": np.cumsum(LENGTHS)})
    assert assert_sound(merge(path, *FPS, "--state", "state")) == [1, 2, 3]
    assert [episode.success for episode in read_all(path)] == [True, False, True]


def with_last(make):
    return lambda take, count: make(take, count + 1)


def assert_observed(path, **settings):
    episodes = read_all(path, state=["obs"], **settings)
    assert_parted(episodes)
    assert episodes[1].rows["observation.state"].to_pylist() == marks.states(2, 7).tolist()
    shown = map(marks.read_picture, pictures_of(path, 2, state=["obs"], **settings)["front"])
    assert [mark[:2] for mark in shown] == [(3, frame) for frame in range(6)]


@pytest.mark.parametrize("ending", ["npz", "hdf5"])
def test_each_episode_may_have_one_more_observation(tmp_path, ending):
    more = {"obs": stacked(with_last(marks.states)), "indices": np.array([5, 12])}
    path = write(tmp_path / f"a.{ending}", more | {"front": stacked(with_last(marks.pictures))})
    with pytest.raises(Unreadable, match="may be 3 episodes"):
        read_all(path)
    assert_observed(path, episode_key="indices")
    path = write(tmp_path / f"b.{ending}", more | {"front": stacked(marks.pictures)})
    with pytest.raises(Unreadable, match="obs"):
        read_all(path, episode_key="indices", state=["obs"])
    assert_observed(path, episode_key="indices", last_step="drop")


@pytest.mark.parametrize("ending", ["npz", "hdf5"])
@pytest.mark.parametrize(("join", "key"), [(np.concatenate, "lengths"), (np.stack, "actions")])
def test_an_outcome_that_comes_with_the_last_observation_stays(tmp_path, ending, join, key):
    outcomes = [flags([5], 6), flags([], 6), flags([5], 6)]
    arrays = {
        "actions": join([marks.actions(take, 5) for take in (1, 2, 3)]),
        "state": join([marks.states(take, 6) for take in (1, 2, 3)]),
        "success": join(outcomes),
        "reward": join(outcomes) * 2.0,
        "lengths": np.full(3, 5),
    }
    episodes = read_all(save(tmp_path / f"a.{ending}", arrays), state=["state"], episode_key=key)
    assert_parted(episodes, (5, 5, 5))
    assert [own.success for own in episodes] == [True, False, True]
    assert [own.rows["reward"][-1].as_py() for own in episodes] == [2, 0, 2]


@pytest.mark.parametrize("ending", ["npz", "hdf5"])
@pytest.mark.parametrize(
    "padding", [{"lengths": np.array(LENGTHS)}, {"valid": np.greater.outer(LENGTHS, range(16))}]
)
def test_episodes_may_be_layers(tmp_path, ending, padding):
    def layers(make, count):
        return np.array([make(take, count) for take in (1, 2, 3)])

    arrays = {"actions": layers(marks.actions, 16), "obs": layers(marks.states, 17)}
    arrays |= {"front": layers(marks.pictures, 17), "success": np.array([True, False, True])}
    path = save(tmp_path / f"a.{ending}", arrays | padding)
    with pytest.raises(Unreadable, match="may be 3 episodes of 16 frames"):
        read_all(path)
    assert_observed(path, episode_key="actions")
    assert [own.success for own in read_all(path, episode_key="actions")] == [True, False, True]
    assert [len(own.rows) for own in read_all(path, keep=["actions"])] == [3]


@pytest.mark.parametrize("ending", ["csv", "hdf5"])
def test_done_alone_is_asked_about(tmp_path, cli, ending):
    path = write(tmp_path / f"a.{ending}", {"done": flags([4, 11, 17], 18)})
    assert "3 episodes" in findings_of(cli, path, "setting-needed", fps=10)[0]["problem"]
    assert_parted(read_all(path, episode_key="done"))
    assert len(read_all(path, drop=["done"])) == 1
    lasting = write(tmp_path / f"b.{ending}", {"done": flags([3, 4, 5, 16, 17], 18)})
    assert len(read_all(lasting)) == 1


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"episode_ends": np.array([5, 12, 20])}, "does not add up"),
        ({"episode": np.arange(18) // 3 % 2}, "mixed"),
    ],
)
def test_marks_that_do_not_fit_are_refused(tmp_path, more, words):
    with pytest.raises(Unreadable, match=words):
        read_all(write(tmp_path / "a.npz", more))


def test_a_number_in_some_rows_only_is_refused_and_a_measure_parts_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("episode,action\n1,0.5\n,0.25\n2,0.5\n,0.75\n")
    with pytest.raises(Unreadable, match="may tell episodes apart"):
        read_all(tmp_path / "a.csv")
    path = write(tmp_path / "b.csv", {"eps": np.repeat([0.5, 0.25, 0.125], LENGTHS)})
    assert len(read_all(path)) == 1


def test_images_beside_the_table_must_be_named_in_it(tmp_path):
    write_pictures(tmp_path / "front", 1, 18)
    paths = sorted((tmp_path / "front").iterdir(), key=lambda path: (len(path.name), path.name))
    names = [f"front/{path.name}" for path in paths]
    write(tmp_path / "a.csv", marks_of(LENGTHS)[0] | {"image": names})
    shown = [marks.read_picture(image)[1] for image in pictures_of(tmp_path, 1)["front"]]
    assert shown == list(range(5, 12))
    write_video(tmp_path / "top.mp4", marks.pictures(1, 5))
    with pytest.raises(Unreadable, match="no row names its image in top"):
        read_all(tmp_path)
    assert_parted(read_all(tmp_path, drop=["top"]))


def test_groups_at_the_top_of_a_file_are_episodes_but_not_if_they_are_steps(tmp_path):
    with h5py.File(tmp_path / "a.hdf5", "w") as file, h5py.File(tmp_path / "b.hdf5", "w") as steps:
        for take, count in enumerate(LENGTHS, 1):
            group = file.create_group(f"episode_{4 * take}")
            group["actions"] = marks.actions(take, count)
            group["observations"] = marks.states(take, count + 1)
            steps[f"{take}/action"], steps[f"{take}/top"] = np.zeros(7), marks.picture(take, 0)
    episodes = read_all(tmp_path / "a.hdf5", state=["observations"])
    assert_parted(episodes)
    assert episodes[1].rows["observation.state"].to_pylist() == marks.states(2, 7).tolist()
    with pytest.raises(Unreadable, match="no known recorder"):
        read_all(tmp_path / "b.hdf5")


def test_the_ends_of_names_may_tell_episodes_apart(tmp_path):
    arrays = {"limits": np.ones(3)}
    for take, (ending, count) in enumerate(zip((0, 2, 10), LENGTHS, strict=True), 1):
        arrays[f"actions_{ending}"] = marks.actions(take, count)
        arrays[f"states_{ending}"] = marks.states(take, count)
    with pytest.raises(Unreadable, match="no known recorder") as caught:
        read_all(path := save(tmp_path / "a.hdf5", arrays))
    (change,) = (c for own in caught.value.finding.fixes for c in own.changes if c.kind == "set")
    assert_parted(episodes := read_all(path, episode_key=change.value, state=["states"]))
    assert episodes[2].rows["observation.state"].to_pylist() == marks.states(3, 6).tolist()
    assert [finding.feature for finding in episodes[0].findings] == ["limits"]
