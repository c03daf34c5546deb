import shutil
import struct

import numpy as np
import pytest
import zstandard
from mcap.writer import Writer

from robomill.core.findings import Unreadable
from robomill.sources.logs import zstd
from tests.kit import bags, marks
from tests.kit.oracle import assert_sound, rows_of, tasks_of
from tests.kit.reading import FPS, cameras_of, findings_of, read_all

WRITERS = {
    "ROS 1": lambda at: bags.write_ros1(at / "a.bag", 3),
    "ROS 1 in bz2": lambda at: bags.write_ros1(at / "a.bag", 3, compression="BZ2"),
    "ROS 1 in lz4": lambda at: bags.write_ros1(at / "a.bag", 3, compression="LZ4"),
    "ROS 1 in MCAP": lambda at: bags.ros1_as_mcap(bags.write_ros1(at / "a.bag", 3), at / "a.mcap"),
    "SQLite": lambda at: bags.write_ros2(at / "a", 3),
    "SQLite alone": lambda at: bags.write_ros2(at / "a", 3) / "a.db3",
    "odd name": lambda at: bags.write_ros2(at / "a", 3).rename(at / "take #1 at 50%25"),
    "zstd files": lambda at: bags.write_ros2(at / "a", 3, compression="FILE"),
    "zstd messages": lambda at: bags.write_ros2(at / "a", 3, compression="MESSAGE"),
    "zstd MCAP": lambda at: bags.write_ros2(at / "a", 3, compression="FILE", storage="MCAP"),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.varied
def test_every_kind_of_bag_gives_the_same_episode(tmp_path, merge, kind):
    merged = merge(WRITERS[kind](tmp_path), *FPS, "--set", "clock=message")
    assert (assert_sound(merged), cameras_of(merged)) == ([3], ["front", "wrist"])
    np.testing.assert_array_equal(rows_of(merged)["action"], marks.actions(3, 6))
    assert set(tasks_of(merged)) == {"fold"}


def test_a_bag_without_definitions_takes_them_from_its_folder(tmp_path, cli):
    bag = bags.as_humble_wrote_it(bags.write_ros2(tmp_path / "a", 3))
    (finding,) = findings_of(cli, bag, "unknown-codec")
    assert f"{bags.COMMAND}.msg" in finding["remedy"]
    (bag / "lab/msg").mkdir(parents=True)
    definition = bags.COMMAND_DEFINITION.replace("duration", "builtin_interfaces/Duration")
    (bag / f"{bags.COMMAND}.msg").write_text(definition)
    assert read_all(bag)[0].rows["action"].to_pylist() == marks.actions(3, 6).tolist()


def test_the_unpacked_twin_of_a_played_bag_is_not_read_twice(tmp_path, cli):
    bag = bags.write_ros2(tmp_path / "a", 3, compression="FILE")
    with (bag / "a.db3.zstd").open("rb") as packed, (bag / "a.db3").open("wb") as file:
        zstandard.ZstdDecompressor().copy_stream(packed, file)
    assert len(read_all(bag)[0].rows) == 6
    assert findings_of(cli, bag, "data-unread") == []


@pytest.mark.parametrize("kind", ["ROS 1", "SQLite alone", "zstd files"])
def test_a_cut_bag_is_said_to_be_cut(tmp_path, check, kind):
    path = WRITERS[kind](tmp_path)
    file = next(path.glob("*.zstd")) if path.is_dir() else path
    file.write_bytes(file.read_bytes()[:-50])
    assert check(path) == {("file-truncated", None)}


def test_messages_left_in_the_journal_are_not_passed_over(tmp_path, check):
    bag = bags.write_ros2(tmp_path / "a", 3)
    shutil.copy(bag / "a.db3", bag / "a.db3-wal")
    assert check(bag) == {("file-truncated", None)}


def test_a_bag_has_no_publish_times(tmp_path, cli):
    path = bags.write_ros1(tmp_path / "a.bag", 3)
    assert findings_of(cli, path, "setting-wrong", clock="publish_time")


def test_unpacking_takes_every_frame_and_stops_at_its_limit(monkeypatch):
    packed = zstandard.compress(b"a" * 900) + zstandard.compress(b"b" * 900)
    assert zstd.unpack_message(packed) == b"a" * 900 + b"b" * 900
    monkeypatch.setattr(zstd, "MAX_MESSAGE_BYTES", 1000)
    with pytest.raises(Unreadable, match="limit"):
        zstd.unpack_message(packed)


def test_joints_may_be_a_list_of_numbers(tmp_path):
    with (tmp_path / "a.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        schema = writer.register_schema("lab/Command", "ros1msg", b"float64[] joints")
        channel = writer.register_channel("/go", "ros1", schema)
        writer.add_message(channel, 1, struct.pack("<I2d", 2, 0.25, 0.5), 1)
        writer.finish()
    (episode,) = read_all(tmp_path / "a.mcap", action=["/go"])
    assert episode.rows["action"].to_pylist() == [[0.25, 0.5]]
