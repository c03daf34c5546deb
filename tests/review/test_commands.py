"""What the page's commands write, asked for as the page asks."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from robomill.core.settings.edits import load_edits, parse_edits
from robomill.review.edits_file import as_plain
from robomill.review.marks import Mark
from tests.kit.lerobot import FRONT, write_lerobot
from tests.kit.running import write_settings

LENGTH = 12
MASK = {"mask": {"feature": FRONT, "box": [0, 0, 8, 8]}}


@pytest.fixture
def client(serve, tmp_path):
    return serve(write_lerobot(tmp_path / "a", (40, 12), cameras=[FRONT]))


@pytest.fixture
def saved(tmp_path):
    return lambda: as_plain(load_edits(tmp_path / "edits.yaml"))


def act(client, key, name, **values):
    answer = client.request("/api/act", {"action": {"name": name, **values}, "keys": [key]})
    assert answer.status == 200, answer.body
    return json.loads(answer.body)


def reloaded(client):
    for _ in range(2):  # The first load may have begun before the edit.
        before = client.poll_until(lambda state: not state["is_loading"])["generation"]
        client.request("/api/reload", {})
        client.poll_until(lambda state, old=before: state["generation"] != old)
    return client.rows()


@given(
    st.sampled_from(["subtasks", "labels"]),
    st.lists(
        st.tuples(st.sets(st.integers(0, LENGTH), min_size=2, max_size=2), st.sampled_from("ab"))
    ),
)
def test_each_frame_has_what_was_marked_on_it(lane, marks):
    record = SimpleNamespace(take=None, recorded_length=LENGTH)
    row = SimpleNamespace(edit_id="e", record=record, layout=None)
    edits, wanted = {}, [set() for _ in range(LENGTH)]
    for ends, text in marks:
        edits = Mark(name="mark", lane=lane, frames=sorted(ends), text=text).changes(row, edits)
        for frame in range(*sorted(ends)):
            wanted[frame] = {text} | (wanted[frame] if lane == "labels" else set())
    edit = parse_edits({"e": edits.get("e")}, "")["e"]
    stretches = [(own.text, own.frames) for own in edit.subtasks or ()]
    stretches += [(name, at) for name, own in (edit.labels or {}).items() for at in own]
    assert [{text for text, at in stretches if n in range(*at)} for n in range(LENGTH)] == wanted


def test_a_row_shows_at_once_what_the_next_load_says(client):
    key = client.rows()[0]["key"]
    for name, values in (
        ("cut", {"first": 3, "off_the_end": 2}),
        ("task", {"text": " stack "}),
        ("tags", {"add": "night, cup"}),
        ("drop", {}),
        ("keep", {}),
        ("outcome", {"success": False}),
        ("reset", {}),
        ("mark", {"lane": "segments", "frames": [0, 20]}),
    ):
        shown = client.rows()[0] | act(client, key, name, **values)["rows"].get(key, {})
        loaded = reloaded(client)[0] | client.get("edits")["rows"].get(key, {})
        for column in ("status", "reason", "task", "frames", "success", "reviewed", "tags"):
            assert shown[column] == loaded[column], (name, column)


def test_the_same_outcome_again_takes_the_mark_back(client, saved):
    key = client.rows()[0]["key"]
    act(client, key, "outcome", success=False)
    assert saved() == {key: {"success": False}}
    assert act(client, key, "outcome", success=False)["label"].startswith("Unmarked")
    assert saved() == {}


def test_a_segments_own_edit_follows_its_frames_and_undo_brings_it_back(client, saved):
    take = client.rows()[0]["key"]
    act(client, take, "mark", lane="segments", frames=[0, 15])
    act(client, take, "mark", lane="segments", frames=[20, 40])
    act(client, reloaded(client)[2]["key"], "drop")
    before = saved()
    step = act(client, take, "mark", lane="segments", frames=[0, 25], old=[0, 15])
    rows = [(row["status"], row["frames"]) for row in reloaded(client)]
    assert rows[1:3] == [("kept", 25), ("excluded", 15)]
    assert client.get("catalog")["blocking"] == []
    client.request("/api/edits", {"changes": step["before"], "expected": step["changes"]})
    assert saved() == before
    act(client, take, "reset")
    assert saved() == {}


def test_reset_takes_back_a_correction_but_no_mask(client, saved, tmp_path):
    key = client.rows()[0]["key"]
    steps = [MASK, {"shift": {"feature": "observation.state", "frames": -2}}]
    (tmp_path / "edits.yaml").write_text(json.dumps({key: {"transforms": steps, "task": "mine"}}))
    act(client, key, "reset")
    assert saved() == {key: {"transforms": [MASK]}}


def test_corrections_add_up_once_each_after_the_present_steps(client, saved, tmp_path):
    key = client.rows()[0]["key"]
    (tmp_path / "edits.yaml").write_text(json.dumps({key: {"transforms": [MASK]}}))
    flip = {"feature": "action", "factor": -1, "offset": 0}
    flips = [{"scale": flip | {"dimensions": [at]}} for at in (0, 1)]
    for step in (*flips, *flips):
        act(client, key, "correct", steps=[step])
    assert saved() == {key: {"transforms": [MASK, *flips]}}


def test_the_buttons_of_idle_ends_cut_them(serve, saved, tmp_path):
    def rest(_, values):
        for key in ("action", "observation.state"):
            values[key][:] = values[key][np.arange(120).clip(40, 79)]

    client = serve(write_lerobot(tmp_path / "a", [120], cameras=(), columns=rest))
    key = client.rows()[0]["key"]
    for words in ("Cut the idle start", "Cut the idle end"):
        findings = client.get("episode", key=key)["findings"]
        (button,) = next(own["buttons"] for own in findings if own["code"] == "idle-ends")
        assert button["words"] == words
        act(client, key, **button["action"])
        (row,) = reloaded(client)
    assert ("idle-ends" in row["codes"], saved()) == (False, {key: {"frames": [40, 80]}})


def test_a_fix_without_a_button_spells_out_its_setting(serve, tmp_path):
    def lose_frames(episode, values):
        values["timestamp"][5:] += 0.2 * (episode == 1)

    write_lerobot(tmp_path / "a", cameras=(), columns=lose_frames)
    client = serve(write_settings(tmp_path, {"a": "a"}))
    findings = client.get("episode", key=client.rows()[1]["key"])["findings"]
    (gap,) = (own for own in findings if own["code"] == "timestamp-gap")
    assert "with `retime: true`." in gap["remedy"]
    assert [button["words"] for button in gap["buttons"]] == ["Drop it"]


def test_a_wrong_command_is_told_and_changes_nothing(client, saved):
    key = client.rows()[1]["key"]
    for action in (
        {"name": "mark", "lane": "subtasks", "frames": [0, 13], "text": "too long"},
        {"name": "mark", "lane": "subtasks", "frames": [5, 5], "text": "empty"},
        {"name": "mark", "lane": "subtasks", "frames": [0, 5], "text": " "},
        {"name": "mark", "lane": "labels", "frames": [0, 5], "text": "action"},
        {"name": "mark", "lane": "labels", "frames": [0, 5], "text": "a/b"},
        {"name": "mark", "lane": "labels", "frames": [0, 5], "text": FRONT},
        {"name": "accept", "lane": "subtasks", "boundaries": [40]},
        {"name": "cut", "off_the_start": 6, "off_the_end": 6},
        {"name": "paint"},
    ):
        answer = client.request("/api/act", {"action": action, "keys": [key]})
        assert answer.status in (400, 409) or json.loads(answer.body)["remarks"], action
    assert saved() == {}
