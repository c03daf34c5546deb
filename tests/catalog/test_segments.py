"""The edits file splits takes into episodes."""

import io

import numpy as np
import pytest
from PIL import Image

import robomill
from robomill.core.episode import STATE
from robomill.core.settings.edits import parse_edits
from robomill.review.snapshot import Snapshot
from robomill.review.viewer import Viewer
from tests.kit import marks
from tests.kit.annotations import frames_in
from tests.kit.lerobot import FRONT, write_lerobot
from tests.kit.motions import OTHER_KEYS, WIDER, run_steps, write_edits, write_motions
from tests.kit.oracle import assert_sound, decode, episodes_of, read_json, tasks_of
from tests.kit.running import write_settings
from tests.kit.segments import (
    KEPT,
    SEGMENTS,
    SPLIT,
    SUBTASKS,
    assert_labelled,
    blocking,
    frames_of,
    segments_in,
)


@pytest.mark.parametrize("codec", ["h264", "h264_b_frames", "png"])
def test_segments_hold_their_own_frames_and_no_file_any_other(tmp_path, codec):
    source = write_lerobot(tmp_path / "in", [24, 10], cameras=[FRONT], codec=codec)
    edits = write_edits(tmp_path, {robomill.episodes(source)[0].id: SPLIT})
    merged = robomill.merge(source, tmp_path / "out", edits=edits)
    assert assert_sound(merged.path, own_stats=False) == [1, 1, 2]
    assert (frames_of(merged.path), merged.report.seen.episodes) == (KEPT, 3)
    assert_labelled(merged.path)
    shown = [marks.read_picture(p) for file in merged.path.rglob("*.mp4") for p in decode(file)[1]]
    assert sorted(frame for take, frame in shown if take == 1) == KEPT
    assert [entry["tags"] for entry in episodes_of(merged.path)] == [["night"], ["night"], None]
    mean = read_json(merged.path / "meta/stats.json")["is_intervention"]["mean"]
    assert mean == pytest.approx([5 / 26])


def _ending(_, values):
    frames = values["frame_index"]
    is_last = frames == frames[-1]
    values["next.reward"] = (is_last + 0.25 * (frames == 4)).astype(np.float32)
    values |= {"next.done": is_last, "next.success": is_last}


def _endings(root):
    """Of each episode: its sum of rewards, and whether it has the success."""
    episodes = {}
    for row in frames_in(root):
        episodes.setdefault(row["episode_index"], []).append(row)
    for rows in episodes.values():
        assert [row["next.done"] for row in rows] == [False] * (len(rows) - 1) + [True]
        assert not any(row["next.success"] for row in rows[:-1])
    return [
        (sum(row["next.reward"] for row in rows), rows[-1]["next.success"])
        for rows in episodes.values()
    ]


@pytest.mark.parametrize(
    ("stop", "options"),
    [
        (24, {}),
        (22, {}),
        (22, {"resample": 10}),
        (24, {"transforms": [{"shift": {"feature": STATE, "frames": -3}}]}),
    ],
)
def test_each_segment_ends_and_only_the_last_has_the_outcome(tmp_path, stop, options):
    source = write_lerobot(tmp_path / "in", [24], cameras=(), columns=_ending)
    segments = [{"frames": [13, stop]}, {"frames": [2, 9]}]
    edits = write_edits(tmp_path, {robomill.episodes(source)[0].id: {"segments": segments}})
    first = robomill.merge(source, tmp_path / "one", edits=edits, action_type="absolute", **options)
    second = robomill.merge(first.path, tmp_path / "two", edits=edits)
    assert _endings(first.path) == _endings(second.path) == [(0.25, False), (1, True)]
    assert [entry["success"] for entry in episodes_of(second.path)] == [True, True]


def test_the_outcome_passes_to_no_earlier_segment_through_further_edits(tmp_path):
    source = write_lerobot(tmp_path / "in", [24], cameras=(), columns=_ending)
    take, split = robomill.episodes(source)[0].id, {"segments": SEGMENTS}
    lift, pour = segments_in(source, edits=write_edits(tmp_path, {take: split}))
    for more, wanted in (
        ({pour.id: {"drop": True}}, [(0.25, False)]),
        ({take: split | {"frames": [0, 12]}}, [(0.25, False)]),
        ({lift.id: {"segments": [{"frames": [5, 9]}]}}, [(0, False), (1, True)]),
        ({take: {"segments": SEGMENTS[:1]}}, [(1.25, True)]),  # It is the last now, as a cut is.
    ):
        edits = write_edits(tmp_path, {take: split} | more)
        assert _endings(robomill.merge(source, tmp_path / "out", edits=edits).path) == wanted


def test_the_catalog_lists_a_take_and_its_segments(tmp_path, ids):
    edits = {ids[1]: SPLIT | {"reviewed": True}, ids[2]: {"drop": True, "tags": "dark"}}
    rows = robomill.episodes("in", edits=write_edits(tmp_path, edits))
    assert [(r.status, r.episode, r.frames, r.task, r.reviewed, r.tags) for r in rows[1:5]] == [
        ("segmented", 1, 24, "place", True, ["night"]),
        ("kept", 1, 7, "lift", True, ["night"]),
        ("kept", 1, 9, "pour", True, ["night"]),
        ("excluded", 2, 24, "pick", False, ["dark"]),
    ]
    assert [row.segment_of for row in rows] == [None, None, ids[1], ids[1], None, None]
    chosen = robomill.merge("in", "out", filter="reviewed AND 'night' IN tags").path
    assert [entry["episode_id"] for entry in episodes_of(chosen)] == [rows[2].id, rows[3].id]
    opened = robomill.open("in")
    assert [episode.id for episode in opened][1:3] == [rows[2].id, rows[3].id]
    assert [int(own.columns["is_intervention"].sum()) for own in opened] == [0, 3, 2, 0]

    others = [SEGMENTS[1] | {"task": "tip"}, {"frames": [0, 2]}]
    changed = segments_in("in", edits=write_edits(tmp_path, {ids[1]: {"segments": others}}))
    assert [(r.task, r.id == rows[3].id) for r in changed] == [("place", False), ("tip", True)]


@pytest.mark.parametrize("way", ["edit", "exclusion"])
def test_a_segment_stays_out_through_other_keys_renumbering_and_a_new_name(tmp_path, ids, way):
    lift, pour = segments_in("in", edits=write_edits(tmp_path, {ids[1]: SPLIT}))
    drop = {lift.id: {"drop": way == "edit"}}
    source = {"path": "in", "exclude_episodes": [lift.id] * (way != "edit")}

    def kept(take, **keys):
        write_edits(tmp_path, {take: SPLIT, **drop})
        project = run_steps(write_settings(tmp_path, {"a": source | keys}))
        return [e.record.id for e in project.verdict().catalog.kept("default") if e.segment]

    assert kept(ids[1]) == [pour.id]
    write_motions(tmp_path / "in", [1, 2, 3])
    assert kept(ids[1]) == [pour.id]
    assert kept(ids[1], **OTHER_KEYS) == [pour.id]
    new_id = robomill.episodes()[0].id
    assert new_id != ids[1]
    assert len(kept(new_id, **OTHER_KEYS)) == 1
    assert tasks_of(tmp_path / "build/merged/default")[0] == "pour"


def test_a_segment_keeps_its_task_against_a_later_name_of_its_take(tmp_path, ids):
    write_edits(tmp_path, {ids[1]: SPLIT})
    run_steps(write_settings(tmp_path, {"a": "in"}))
    settings = write_settings(tmp_path, {"a": {"path": "in", **WIDER}})
    write_edits(tmp_path, {ids[1]: SPLIT, robomill.episodes(settings)[1].id: {"task": "cook"}})
    run_steps(settings)
    assert_labelled(merged := tmp_path / "build/merged/default")
    assert_labelled(robomill.merge(merged, "again").path)
    write_edits(tmp_path, {ids[1]: SPLIT, robomill.episodes()[1].id: {"segments": SEGMENTS[:1]}})
    with pytest.raises(robomill.GateClosed, match="other segments"):
        run_steps(settings)


def test_what_is_decided_of_a_take_holds_for_its_segments(tmp_path, ids):
    lift, _ = segments_in("in", edits=write_edits(tmp_path, {ids[1]: SPLIT}))
    for entry in (1, ids[1]):
        assert frames_of(robomill.merge("in", "out", exclude_episodes=[entry]).path) == []
    write_edits(tmp_path, {ids[1]: SPLIT | {"frames": [10, 20]}, lift.id: {"drop": True}})
    assert frames_of(robomill.merge("in", "out").path) == [*range(13, 20)]
    write_edits(tmp_path, {ids[1]: SPLIT | {"drop": True}, lift.id: {"drop": False}})
    assert frames_of(robomill.merge("in", "out", exclude_episodes=[lift.id]).path) == []


@pytest.mark.slow
def test_a_segment_is_edited_by_its_id_also_in_the_output(tmp_path, ids):
    lift, pour = segments_in("in", edits=write_edits(tmp_path, {ids[1]: SPLIT}))
    first = robomill.merge("in", "one").path
    again = {"segments": [{"frames": [13, 15]}, {"frames": [18, 22]}]}
    for more, frames in (
        ({lift.id: {"drop": True}, pour.id: {"frames": [15, 20]}}, [*range(15, 20)]),
        ({pour.id: again}, [*range(2, 9), 13, 14, *range(18, 22)]),
    ):
        write_edits(tmp_path, {ids[1]: SPLIT, **more})
        for source in ("in", first):
            merged = robomill.merge(source, "two").path
            assert frames_of(robomill.merge(merged, "three").path) == frames_of(merged) == frames
            assert_labelled(merged)


def test_a_take_keeps_its_split_when_it_is_segmented_and_read_again(tmp_path, ids):
    def sides(path):
        rules = {"default": {"fraction": 0.5}}
        settings = write_settings(tmp_path, {"a": path}, valid_datasets=rules, output=f"{path}-out")
        return [row.side for row in run_steps(settings) and robomill.episodes(settings) if row.side]

    whole = sides("in")
    thirds = [{"frames": [at, at + 8]} for at in (0, 8, 16)]
    write_edits(tmp_path, {id_: {"segments": thirds} for id_ in ids})
    assert sides("in") == np.repeat(whole, 3).tolist()
    assert len(set(whole)) == 2
    robomill.merge("in", "merged")
    (tmp_path / "edits.yaml").unlink()
    assert sides("merged") == np.repeat(whole, 3).tolist()


def test_a_take_s_mask_hides_it_in_its_segments_and_on_the_review_page(tmp_path):
    source = write_lerobot(tmp_path / "in", [24], cameras=[FRONT])
    mask = [{"mask": {"feature": FRONT, "box": [32, 0, 48, 80]}}]
    edits = {robomill.episodes(source)[0].id: {"segments": SEGMENTS, "transforms": mask}}
    lift, pour = segments_in(source, edits=write_edits(tmp_path, edits))
    scale = [{"scale": {"feature": "action", "factor": 0.5}}]
    write_edits(tmp_path, edits | {lift.id: {"drop": True}, pour.id: {"transforms": scale}})
    project = run_steps(write_settings(tmp_path, {"a": "in"}))
    images = [p for file in tmp_path.glob("build/merged/**/*.mp4") for p in decode(file)[1]]
    assert [image[36:].max() < 30 for image in images] == [True] * 9
    rows = Snapshot(project).rows.values()
    shown = [np.array(Image.open(io.BytesIO(Viewer().thumbnail(row)))) for row in rows]
    assert [image[-2:].max() < 30 for image in shown] == [True] * 3


def test_a_fault_costs_only_the_segment_that_has_it(tmp_path, monkeypatch):
    def spoil(_, values):
        values["action"][[10, 15]] = np.nan

    monkeypatch.chdir(tmp_path)
    id_ = robomill.episodes(write_lerobot(tmp_path / "in", [24], cameras=(), columns=spoil))[0].id
    assert [code for code, _ in blocking({id_: SPLIT}, tmp_path)] == ["action-not-finite"]
    merged = robomill.merge("in", "out", on_invalid="quarantine", max_bad_share=0.5)
    assert frames_of(merged.path) == [*range(2, 9)]


def test_what_cannot_be_applied_stops_the_run(tmp_path, ids):
    lift, _ = segments_in("in", edits=write_edits(tmp_path, {ids[1]: SPLIT}))
    moved = {"segments": [SEGMENTS[0] | {"frames": [2, 10]}]}
    for edits, code, words in (
        ({ids[1]: moved, lift.id: {"drop": True}}, "edit-unmatched", f"drops {lift.id}"),
        ({"0" * 16: moved}, "edit-unmatched", "splits"),
        ({"0" * 16: {"labels": {"slip": [1, 2]}}}, "edit-unmatched", "labels"),
        ({ids[1]: {"segments": [{"frames": [30, 40]}]}}, "setting-wrong", "[30, 40], of [0, 24]"),
        ({ids[1]: SPLIT | {"labels": {"slip": [20, 25]}}}, "setting-wrong", "[20, 25]"),
        ({ids[1]: SPLIT, lift.id: {"frames": [0, 2]}}, "setting-wrong", "[0, 2], of [2, 9]"),
        ({ids[1]: {"labels": {"grip": [1, 2]}}}, "setting-wrong", "no flag"),
        ({ids[1]: {"labels": {"timestamp": [1, 2]}}}, "setting-wrong", "no flag"),
    ):
        found = blocking(edits, tmp_path)
        assert any(own == code and words in problem for own, problem in found), (edits, found)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ({"segments": [{"frames": [0, 4]}] * 2}, "appears twice"),
        ({"segments": [{"frames": [0, 4], "text": "x"}]}, "unknown key 'text'"),
        ({"subtasks": [*SUBTASKS, {"frames": [4, 6], "text": "x"}]}, "overlap"),
        ({"labels": {"a/b": [0, 1]}}, "cannot name a column"),
        ({"labels": {"slip": [[0, 1, 2]]}}, r"write \[first, stop\]"),
        ({"tags": [" "]}, "blank"),
    ],
)
def test_a_mistake_is_named(edit, words):
    with pytest.raises(robomill.SettingsError, match=words):
        parse_edits({"ab": edit}, "edits")
