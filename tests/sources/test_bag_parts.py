"""A log that was split into files is one take, and numbered takes are not."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from robomill.sources.bag_parts import parts_of
from robomill.sources.locate import find_recordings
from tests.kit import bags, logs
from tests.kit.lerobot import STATE
from tests.kit.oracle import assert_sound, rows_of
from tests.kit.reading import FPS, findings_of, read_all

NAMES = [
    "take_{0}.bag",
    "lab_2026-01-31-10-00-0{0}_{0}.bag",
    "2026-01-31-10-00-0{0}_{0}.bag",
    "episode_7_{0}.bag",
    "rosbag2_2026_01_31-10_00_00_{0}.db3",
    "take_{0}.db3.zstd",
    "take_{0}.mcap",
    "{0}_rosbag2_2026_01_31-10_00_0{0}.mcap",
]


def write_part(path, number, take=1, frames=6):
    first, stop = 6 * number, 6 * number + frames
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".bag":
        return bags.write_ros1(path, take, stop, first=first)
    if path.suffix == ".mcap":
        bag = bags.write_ros1(path.with_name("whole"), take, stop, first=first)
        bags.ros1_as_mcap(bag, path)
        return bag.unlink() or path
    packing = "FILE" if path.suffix == ".zstd" else None
    bag = bags.write_ros2(path.with_name("whole"), take, stop, packing, first=first)
    next(bag.glob("*.db3*")).rename(path)
    return shutil.rmtree(bag) or path


def write_parts(folder, name=NAMES[0], numbers=range(3)):
    return [write_part(folder / name.format(number), number) for number in numbers]


def frames_of(merged):
    return rows_of(merged)[STATE][:, 1].tolist()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.varied
def test_parts_are_one_take(tmp_path, merge, name):
    write_parts(tmp_path / "in", name)
    merged = merge(tmp_path / "in", *FPS)
    assert (assert_sound(merged), frames_of(merged)) == ([1], list(range(18)))


@pytest.mark.parametrize("named", [slice(None), slice(1, 2)], ids=["all", "the second"])
def test_naming_parts_reads_the_take_once(tmp_path, merge, named):
    assert frames_of(merge(*write_parts(tmp_path / "in")[named], *FPS)) == list(range(18))


def test_dated_takes_in_one_folder_begin_where_the_number_does(tmp_path):
    takes = [write_parts(tmp_path, f"lab_2026-01-31-1{n}-00-0{{0}}_{{0}}.bag") for n in (0, 1)]
    assert list(map(parts_of, find_recordings(str(tmp_path)))) == takes


def test_files_called_episodes_stay_apart_unless_rosbag2_called_them_so(tmp_path):
    apart = write_parts(tmp_path / "all", "episode_{0}.bag")
    joined = write_parts(tmp_path / "episode", "episode_{0}.db3")
    assert find_recordings(str(tmp_path)) == [*apart, joined[0]]


@settings(max_examples=25)
@given(st.integers(2, 12), st.sampled_from([-1, -0.5, 0, 0.3, 0.7, 60]), st.booleans())
def test_the_times_tell_parts_from_takes(tmp_path_factory, count, pause, is_padded):
    folder, paths = tmp_path_factory.mktemp("pour"), []
    for number in range(count):
        start = number * (1 + pause)
        topics = {"/joint_states": logs.at_rate(10, logs.clock, start, start + 1)}
        paths.append(logs.write_timed(folder / f"pour_{number:0{1 + is_padded}}.mcap", topics))
    takes = list(map(parts_of, find_recordings(str(folder))))
    assert takes == ([paths] if 0 <= pause < 0.5 else [[path] for path in paths])


@pytest.mark.parametrize("numbers", [(0, 2), (0, 1, 3, 4)])
def test_a_lost_part_is_named(tmp_path, check, numbers):
    write_parts(tmp_path, numbers=numbers)
    assert check(tmp_path, *FPS) == {("file-missing", None)}


def test_a_take_without_its_first_part_is_doubted(tmp_path, cli):
    write_parts(tmp_path, numbers=(1, 2))
    assert "begins with part 1" in findings_of(cli, tmp_path, "ends-cut", fps=30)[0]["problem"]


def test_the_part_that_a_killed_recorder_left_fails_the_take(tmp_path, cli):
    last = write_parts(tmp_path)[-1]
    last.with_suffix(".bag.active").write_bytes(last.read_bytes()[:-300])
    last.unlink()
    (finding,) = findings_of(cli, tmp_path, "file-truncated", fps=30)
    assert (finding["recording"], finding["file"]) == ("take_0.bag", "take_2.bag.active")


def test_a_part_left_from_an_earlier_take_is_not_mixed_in(tmp_path, check):
    write_parts(tmp_path)
    write_part(tmp_path / "take_3.bag", 0, take=2)
    assert check(tmp_path, *FPS) == {("timestamp-order", None)}


def test_packed_takes_that_lie_far_apart_are_not_joined_in_silence(tmp_path, check):
    write_part(tmp_path / "take_0.db3.zstd", 0)
    write_part(tmp_path / "take_1.db3.zstd", 3, take=2)
    assert check(tmp_path, *FPS) == {("file-missing", None)}
    assert check(tmp_path, *FPS, "--set", "join_parts=false") == set()


@pytest.mark.parametrize("ending", ["bag", "db3", "mcap"])
def test_an_empty_last_part_adds_nothing(tmp_path, ending):
    first, _ = write_parts(tmp_path, f"take_{{0}}.{ending}", (0, 1))
    write_part(tmp_path / f"take_2.{ending}", 2, frames=0)
    assert (find_recordings(str(tmp_path)), len(read_all(first, fps=30)[0].rows)) == ([first], 12)


def test_init_drafts_one_source_for_all_parts(tmp_path, cli):
    done = cli("init", *write_parts(tmp_path / "in"), "-o", tmp_path / "robomill.yaml")
    assert "1 source," in done.out


def test_no_file_is_lost_where_two_have_one_number(tmp_path):
    paths = [*write_parts(tmp_path), write_part(tmp_path / "take_01.bag", 1)]
    found = [part for first in find_recordings(str(tmp_path)) for part in parts_of(first)]
    assert sorted(found) == sorted(paths)
