"""Follow the remedies of the reader of MCAP logs and ROS bags."""

import contextlib
import json
import re
import shlex
import shutil
import sqlite3

import numpy as np
import pytest
from mcap.writer import Writer

from tests.kit import bags, logs, marks
from tests.kit.formats import image_file
from tests.kit.oracle import assert_sound, read_json, rows_of
from tests.kit.reading import FPS, cameras_of
from tests.kit.remedies import pasted, quoted, said

STATE = "observation.state"


def steady(kind, definition, message):
    return kind, definition, dict.fromkeys(range(10), message)


def numbers(*values):
    return steady("Float64MultiArray", "float64[] data", {"data": list(values)})


def with_topics(at, topics):
    return logs.write_topics(at / "a.mcap", {"/cmd": numbers(0.5)} | topics)


@pytest.fixture
def fault(cli):
    def first(code, path, *flags):
        findings = said(cli, code, path, *FPS, *flags)
        assert findings, cli("check", path, *FPS, *flags).out
        return findings[0]

    return first


@pytest.fixture
def cured(merge):
    """Merge, and see that the finding is gone."""

    def run(finding, *call):
        merged = merge(*call, *FPS)
        left = read_json(merged.with_suffix(".report") / "report.json")["findings"]
        assert finding["code"] not in {other["code"] for other in left}
        return merged

    return run


@pytest.mark.parametrize(
    ("topic", "flag", "column"),
    [("/hand/cmd", "--action", "action"), ("/hand/state", "--state", STATE)],
)
def test_an_undecided_topic_is_named(tmp_path, fault, cured, topic, flag, column):
    path = with_topics(tmp_path, {topic: numbers(0.25, 0.75)})
    finding = fault("setting-needed", path)
    assert topic in finding["problem"]
    merged = cured(finding, path, *pasted(finding["remedy"], flag, topic))
    assert rows_of(merged)[column].tolist() == [[0.25, 0.75]] * 10


@pytest.mark.parametrize("given", [(), ("--keep", "/hand")], ids=["topic", "field"])
def test_what_is_not_read_is_kept_or_dropped(tmp_path, fault, cured, cli, given):
    message = {"data": 2.0, "slip": 1.0} if given else {"data": 1.0}
    touch = steady("Touch", "\n".join(f"float64 {name}" for name in message), message)
    path = with_topics(tmp_path, {"/hand": touch})
    finding = fault("data-unread", path, *given)
    column = "hand.slip" if given else "hand"
    rows = rows_of(cured(finding, path, *given, *pasted(finding["remedy"], "--keep")))
    assert rows[column].tolist() == [1] * 10
    assert column not in rows_of(cured(finding, path, *given, *pasted(finding["remedy"], "--drop")))


def test_an_attachment_is_dropped(tmp_path, fault, cured):
    path = logs.write_topics(tmp_path / "a.mcap", {"/cmd": numbers(0.5)}, {"my side.mp4": b"film"})
    finding = fault("data-unread", path)
    cured(finding, path, *pasted(finding["remedy"], "--drop"))


def picture_topic(kind, definition, message):
    return lambda at: with_topics(at, {"/top": steady(kind, definition, message)})


def torn_json(at):
    """The first message shows that the topic is a camera."""
    first = {"format": "png", "data": list(image_file(marks.picture(1, 0)))}
    return bags.write_json(at / "a.mcap", 1, 10, {"/front": lambda frame: b"{" if frame else first})


RAW = "uint32 height\nuint32 width\nstring encoding\nuint32 step\nuint8[] data"
CODED = "string format\nuint8[] data"
SMALL = {"height": 2, "width": 2, "step": 6, "data": b"abc"}
BAD_TOPICS = {
    "unknown coding": ("unknown-codec", picture_topic("Image", RAW, SMALL | {"encoding": "x"})),
    "few bytes": ("picture-undecodable", picture_topic("Image", RAW, SMALL | {"encoding": "rgb8"})),
    "no key frame": (
        "picture-undecodable",
        picture_topic("CompressedVideo", CODED, {"format": "h264", "data": b"abc"}),
    ),
    "silent": ("key-missing", lambda at: with_topics(at, {"/top": ("CompressedImage", CODED, {})})),
    "not JSON": ("unreadable", torn_json),
}


@pytest.mark.parametrize("case", BAD_TOPICS)
def test_a_bad_topic_is_dropped_by_the_name_that_the_finding_gives(tmp_path, fault, cured, case):
    code, write = BAD_TOPICS[case]
    finding = fault(code, path := write(tmp_path), "--deep")
    (topic,) = set(re.findall(r"/\w+", finding["problem"] + finding["remedy"]))
    merged = cured(finding, path, *pasted(finding["remedy"], "--drop", topic))
    assert (cameras_of(merged), rows_of(merged)[STATE][:, 1].tolist()) == ([], list(range(10)))


def test_a_slow_topic_is_accepted_or_its_recording_excluded(tmp_path, fault, cured):
    logs.write_ros2(tmp_path / "in/slow.mcap", 1, 14, silent=range(3, 9))
    logs.write_ros2(tmp_path / "in/sound.mcap", 2, 4)
    finding = fault("stale-value", path := tmp_path / "in")
    merged = cured(finding, path, *pasted(finding["remedy"], "--exclude"))
    assert assert_sound(merged) == [2]
    age = float(re.search(r"up to ([\d.]+) s", finding["problem"])[1])
    merged = cured(finding, path, *pasted(finding["remedy"], "staleness", age + 0.001))
    assert rows_of(merged)[STATE][:14, 1].tolist() == [0, 1, *[2] * 7, *range(9, 14)]


def test_a_clock_that_the_bag_lacks_is_replaced_by_each_one_named(tmp_path, fault, cured):
    path, given = bags.write_ros1(tmp_path / "a.bag", 3), ("--set", "clock=publish_time")
    finding = fault("setting-wrong", path, *given)
    for clock in ("log_time", "message"):
        flags = pasted(finding["remedy"], clock)
        assert assert_sound(cured(finding, path, *given, *flags)) == [3]


def badly_published(path, error):
    """The log's own times are right. The camera's publisher is off by `error(frame)` seconds."""
    topics = {
        "/front": lambda n: {"format": "png", "data": list(image_file(marks.picture(1, n)))},
        "/joint_states": lambda n: marks.states(1, 6)[n].tolist(),
        "/cmd": lambda n: marks.actions(1, 6)[n].tolist(),
    }
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        for topic, message in topics.items():
            channel = writer.register_channel(topic, "json", 0)
            for frame in range(6):
                time = 10**18 + frame * 33_333_333
                sent = time + error(frame) * 10**9 * (topic == "/front")
                writer.add_message(channel, time, json.dumps(message(frame)).encode(), sent)
        writer.finish()
    return path


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("stale-value", lambda frame: -60),
        ("timestamp-order", lambda frame: -(frame == 3)),
        ("limit-exceeded", lambda frame: 10**8 * (frame == 5)),
    ],
)
def test_another_clock_gets_round_a_faulty_one(tmp_path, fault, cured, code, error):
    call = badly_published(tmp_path / "a.mcap", error), "--set", "clock=publish_time"
    finding = fault(code, *call)
    merged = cured(finding, *call, *pasted(finding["remedy"], "clock", "log_time"))
    assert (assert_sound(merged), len(rows_of(merged)["action"])) == ([1], 6)


def test_a_field_is_named_in_the_form_that_the_remedy_shows(tmp_path, fault, cured):
    path = with_topics(tmp_path, {"/go": steady("Go", "float64[] q", {"q": [0.25, 0.75]})})
    finding = fault("setting-wrong", path, "--action", "/go:position")
    field = re.search(r"fields: (\w+)", finding["problem"])[1]
    key = re.search(r"as in (\S+)\.", finding["remedy"])[1].replace("field", field)
    assert rows_of(cured(finding, path, "--action", key))["action"].tolist() == [[0.25, 0.75]] * 10


@pytest.mark.slow
def test_a_missing_definition_is_put_where_the_remedy_says(tmp_path, fault, cured):
    bag = bags.as_humble_wrote_it(bags.write_ros2(tmp_path / "a", 3))
    finding = fault("unknown-codec", bag)
    file = bag / re.search(r"to (\S+) in the bag's folder", finding["remedy"])[1]
    file.parent.mkdir(parents=True)
    file.write_text(bags.COMMAND_DEFINITION.replace("duration", "builtin_interfaces/Duration"))
    np.testing.assert_array_equal(rows_of(cured(finding, bag))["action"], marks.actions(3, 6))


@pytest.mark.slow
def test_the_checkpoint_brings_in_the_messages_of_a_killed_recorder(tmp_path, fault, cured):
    live, bag = bags.write_ros2(tmp_path / "live/a", 3), tmp_path / "a"
    with contextlib.closing(sqlite3.connect(live / "a.db3")) as recorder:
        recorder.executescript(
            "CREATE TEMP TABLE later AS SELECT * FROM messages WHERE id > 13;"
            "DELETE FROM messages WHERE id > 13; PRAGMA journal_mode = WAL;"
            "INSERT INTO messages SELECT * FROM later;"
        )
        shutil.copytree(live, bag)
    finding = fault("file-truncated", bag)
    _, _, statement = shlex.split(quoted(finding["remedy"], "^sqlite3 FILE"))
    with contextlib.closing(sqlite3.connect(bag / finding["file"])) as database:
        database.execute(statement)
    merged = cured(finding, bag)
    assert (assert_sound(merged), len(rows_of(merged)["action"])) == ([3], 6)
