"""The edits file gives frames their subtasks and labels, and tasks their paraphrases."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import robomill
from robomill.core.columns import repeated_text, table_of, to_column, to_numpy
from robomill.core.episode import STATE, TASK, Episode
from robomill.core.settings.edits import Edit
from robomill.core.timeline import Timeline
from robomill.ingest import part
from robomill.ingest.labels import annotated
from robomill.ingest.retiming import retimed
from tests.kit.annotations import LASTING, add_language, frames_in
from tests.kit.lerobot import FRONT, write_lerobot
from tests.kit.motions import run_steps, write_edits
from tests.kit.oracle import assert_sound, newest_in, read_json, tasks_of
from tests.kit.running import write_settings
from tests.kit.segments import KEPT, SEGMENTS, SPLIT, assert_labelled, frames_of, subtask_at


@pytest.mark.parametrize(
    "options",
    [
        {"resample": 10},
        {"resample": 45},
        {"transforms": [{"shift": {"feature": "action", "frames": 3}}]},
        {"transforms": [{"shift": {"feature": "action", "frames": -3}}]},
    ],
)
@pytest.mark.varied
def test_labels_stay_on_their_frames_and_when_the_output_is_read_again(tmp_path, ids, options):
    write_edits(tmp_path, {ids[1]: SPLIT})
    first = robomill.merge("in", "one", action_type="absolute", **options).path
    assert_labelled(first)
    second = robomill.merge(first, "two").path
    assert frames_in(second) == frames_in(first)
    assert set(frames_of(first)) <= set(KEPT)
    assert [row.tags for row in robomill.episodes(second)] == [[], ["night"], ["night"], [], []]


@pytest.mark.parametrize("to", ["lerobot_v21", "robomimic", "zarr", "rlds"])
@pytest.mark.varied
def test_exports_hold_labels_and_tags(tmp_path, to):
    source = write_lerobot(tmp_path / "in", [24, 10], cameras=[FRONT], codec="png")
    edits = write_edits(tmp_path, {robomill.episodes(source)[0].id: SPLIT})
    exported = robomill.export(source, tmp_path / "export", to, edits=edits).path
    merged = robomill.merge(exported, tmp_path / "out").path
    assert (assert_sound(merged, own_stats=False), frames_of(merged)) == ([1, 1, 2], KEPT)
    assert_labelled(merged)
    assert [row.tags for row in robomill.episodes(exported)] == [["night"], ["night"], []]


def test_a_label_redoes_one_episode_and_the_version_can_be_built_again(tmp_path, ids, monkeypatch):
    run_steps(settings := write_settings(tmp_path, {"a": "in"}))
    read, real = [], part.read_batches
    monkeypatch.setattr(part, "read_batches", lambda *a: read.extend(a[1]) or real(*a))
    write_edits(tmp_path, {ids[1]: SPLIT, ids[2]: {"reviewed": True}})
    run_steps(settings)
    assert read == [1, 1]
    assert_labelled(tmp_path / "build/training/train/default")
    incremental, manifest = newest_in(tmp_path / "build"), tmp_path / "build/manifest.json"
    run_steps(tmp_path / "build/versions" / read_json(manifest)["version"] / "manifest.json")
    assert f"versions/{read_json(manifest)['version']}/manifest.json" in incremental
    (tmp_path / "build").rename(tmp_path / "aside")
    run_steps(settings)
    assert newest_in(tmp_path / "build") == incremental


def test_windows_hold_labels_tags_and_paraphrases(tmp_path, ids):
    segments = [SEGMENTS[0] | {"paraphrases": "raise"}, SEGMENTS[1]]
    write_edits(tmp_path, {ids[1]: SPLIT | {"segments": segments}})
    shape = {"horizon": 2, "n_obs_steps": 1, "n_action_steps": 1}
    run_steps(write_settings(tmp_path, {"a": "in"}, windows=shape))
    built = robomill.WindowDataset(tmp_path / "build/training/train/default")
    for windows in (built, robomill.open("in").windows(**shape)):
        wordings = set()
        for item in windows.__getitems__(range(len(windows))):
            take, frame = windows.unnormalize(STATE, item[STATE])[0, :2].round()
            told = item["subtask"], item["tags"], item["is_intervention"][0, 0]
            wanted = subtask_at(frame), "night", 4 <= frame < 7 or frame >= 20
            assert told == (wanted if take == 1 else ("", "", False))
            wordings.add((item["task"], item["paraphrase"]))
        assert {pair for pair in wordings if len(set(pair)) > 1} == {("lift", "raise")}


@pytest.mark.parametrize("target", ["episode.task", "episode.columns['task']"])
def test_a_transform_gives_each_frame_its_task(tmp_path, target):
    def pointing(_, values):
        values["annotation.human.task_description"] = values["task_index"]

    source = write_lerobot(tmp_path / "in", [4, 3], cameras=(), columns=pointing)
    code = f"def own(episode):\n    {target} = ['reach'] * 2 + [episode.task] * (len(episode) - 2)"
    (tmp_path / "lab.py").write_text(code)
    steps = [{"python": f"{tmp_path}/lab.py:own"}]
    merged = robomill.merge(source, tmp_path / "out", transforms=steps).path
    assert tasks_of(merged) == ["reach", "reach", "pick", "pick", "reach", "reach", "place"]
    assert all(r["annotation.human.task_description"] == r["task_index"] for r in frames_in(merged))
    (tmp_path / "lab.py").write_text(code.replace("- 2", "- 1"))
    with pytest.raises(robomill.RobomillError, match="a text for each of the 4 frames"):
        robomill.merge(source, tmp_path / "out", transforms=steps)


def test_paraphrases_go_only_where_their_task_is(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    id_ = robomill.episodes(add_language(write_lerobot(tmp_path / "in", [24], cameras=()), None))
    thirds = [{"frames": [0, 8]}, {"frames": [8, 16], "task": "pour"}]
    thirds += [{"frames": [16, 24], "task": "wipe", "paraphrases": "clean"}]
    write_edits(tmp_path, {id_[0].id: {"paraphrases": ["grab"], "segments": thirds}})
    for source, output in (("in", "one"), ("one", "two")):
        rows = frames_in(robomill.merge(source, output).path)[::8]
        said = [[m for m in row[LASTING] if m["style"] == "task_aug"] for row in rows]
        assert [[m["content"] for m in own] for own in said] == [
            ["pick", "grab"], [], ["wipe", "clean"],
        ]  # fmt: skip
        assert {m["role"] for own in said for m in own} == {"user"}
    edits = write_edits(tmp_path, {id_[0].id: {"paraphrases": "grab", "segments": thirds[1:]}})
    assert "edit-unused" in [f.code for f in robomill.check("in", edits=edits).findings]


def test_a_label_corrects_a_recorded_flag(tmp_path, monkeypatch):
    def flagged(_, values):
        values["is_intervention"] = (values["frame_index"] == 1).astype(np.int64)

    monkeypatch.chdir(tmp_path)
    write_lerobot(tmp_path / "a", [4, 4], cameras=(), columns=flagged)
    write_lerobot(tmp_path / "b", [4], 3, cameras=())
    write_edits(tmp_path, {robomill.episodes("a")[0].id: {"labels": {"is_intervention": [2, 4]}}})
    rows = frames_in(robomill.merge(["a", "b"], "out").path)
    assert "".join(str(row["is_intervention"]) for row in rows) == "001101000000"


@given(
    st.lists(st.sampled_from(["", "a", "b"]), min_size=1, max_size=30),
    st.integers(0, 29),
    st.sampled_from([7, 15, 30, 50]),
)
def test_each_row_has_the_subtask_and_label_of_the_frame_that_it_shows(texts, first, fps):
    frames = np.arange(first % len(texts), len(texts))
    told = [{"frames": [at, at + 1], "text": text} for at, text in enumerate(texts) if text]
    edit = Edit(subtasks=told, labels={"slip": [own["frames"] for own in told]})
    rows = table_of({STATE: to_column(frames), TASK: repeated_text("t", len(frames))})
    episode = annotated(Episode(rows, fps=30), edit, frames[0])
    episode = retimed(episode, Timeline.at_rate(len(frames), 30, fps))
    for row, frame in enumerate(to_numpy(episode.rows[STATE])):
        begun = sorted((m.frame, m.content) for m in episode.annotations.lasting if m.frame <= row)
        assert (begun[-1][1] if begun else "") == texts[frame]
        assert episode.rows["slip"][row].as_py() == bool(texts[frame])
