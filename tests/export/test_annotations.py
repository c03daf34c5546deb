"""Language, scores and further columns of a LeRobot dataset stay on their frames."""

import datetime
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import robomill
from robomill.sources.formats import EXPORT_NOTES
from robomill.writers.lerobot import rows as written_rows
from tests.kit.annotations import (
    EVENT_FRAMES,
    EVENTS,
    LASTING,
    SAY,
    STAGES,
    TOOL,
    active,
    add_language,
    add_score,
    add_stages,
    frames_in,
    said,
    scored_in,
    stage_at,
)
from tests.kit.lerobot import (
    FRONT,
    STATE,
    cut_footer,
    edit_episodes,
    edit_info,
    move_span,
    write_lerobot,
)
from tests.kit.oracle import episodes_of, read_json, snapshot
from tests.kit.reading import notes_of
from tests.kit.running import materialized, write_settings


def annotated(root, first_take=1, cameras=()):
    write_lerobot(root, [20, 23], first_take, cameras=cameras)
    return add_score(add_stages(add_language(root, cameras[0] if cameras else None)))


def assert_on_their_frames(root, takes=(1, 2)):
    rows, listed = frames_in(root), episodes_of(root)
    for row in rows:
        (take, frame), entry = row[STATE][:2], listed[row["episode_index"]]
        stages = [entry[f"dense_subtask_{key}"] for key in ("names", "start_frames", "end_frames")]
        if take not in takes:
            assert (row[LASTING], row[EVENTS], stages) == ([], [], [None] * 3)
            continue
        assert active(row, "subtask") == stage_at(frame)
        # SARM takes the first stage that includes the frame, so a shared one is the earlier's.
        name = next(
            n for n, *ends in zip(*stages, strict=True) if ends[0] <= row["frame_index"] <= ends[1]
        )
        assert name == stage_at(max(0, frame - 1)) or (name, row["frame_index"]) == (
            stage_at(frame),
            0,
        )
    assert scored_in(root) == [tuple(row[STATE][:2]) for row in rows if row[STATE][0] in takes]


@pytest.mark.parametrize("fps", [30, 10, 50])
def test_they_survive_beside_a_source_without_any(tmp_path, merge, fps):
    plain = write_lerobot(tmp_path / "plain", [5, 6], 7, cameras=())
    merged = merge(plain, annotated(tmp_path / "a"), "--resample", fps)
    assert_on_their_frames(merged)
    heard = said(merged, "interjection")
    assert [text for *_, text in heard] == [f"at {frame}" for frame in EVENT_FRAMES] * 2
    assert all(abs(frame - int(text[3:])) <= (fps < 30) for _, frame, text in heard)
    calls = [m["tool_calls"] for row in frames_in(merged) for m in row[EVENTS] if not m["style"]]
    assert [json.loads(call) for (call,) in calls] == [SAY] * 6
    assert read_json(merged / "meta/info.json")["tools"] == [TOOL]
    shares = read_json(merged / "meta/temporal_proportions_dense.json")
    assert (list(shares), sum(shares.values())) == (list(STAGES), pytest.approx(1))
    assert list(shares.values()) == pytest.approx([0.34, 0.29, 0.36], abs=0.08)
    again = merge(merged, name="again")
    assert frames_in(again) == frames_in(merged)
    assert_on_their_frames(again)


def test_they_change_no_id_and_no_hash(tmp_path, merge):
    plain = merge(write_lerobot(tmp_path / "plain", [20, 23], cameras=()), name="one")
    for old, new in zip(
        episodes_of(plain), episodes_of(merge(annotated(tmp_path / "a"))), strict=True
    ):
        assert (old["episode_id"], old["episode_hash"]) == (new["episode_id"], new["episode_hash"])


@pytest.mark.slow
def test_a_project_carries_them_through_a_cut_into_every_folder(tmp_path, merge):
    first = episodes_of(merge(annotated(tmp_path / "a")))[0]["episode_id"]
    annotated(tmp_path / "b", 3)
    (tmp_path / "edits.yaml").write_text(json.dumps({first: {"frames": [8, 18]}}))
    settings = {
        "embodiments": {"default": {"fps": 15}},
        "valid_datasets": {"held": {"default": {"source": "b"}}},
        "windows": {"horizon": 2, "n_obs_steps": 1, "n_action_steps": 1},
    }
    materialized(write_settings(tmp_path, {"a": "a", "b": "b"}, **settings))
    train, held = (
        tmp_path / "build/training" / name / "default" for name in ("train", "valid/held")
    )
    for folder in (tmp_path / "build/merged/default", train, held):
        assert_on_their_frames(folder, range(1, 5))
    assert said(train, "interjection")[:2] == [(1, 8, "at 9"), (1, 16, "at 16")]
    entry = episodes_of(train)[0]
    assert entry["dense_subtask_names"] == ["grasp", "lift"]
    assert entry["dense_subtask_end_times"] == [2 / 15, 4 / 15]
    shares = "meta/temporal_proportions_dense.json"
    assert read_json(held / shares) == read_json(train / shares)
    item = robomill.WindowDataset(train, columns=[EVENTS])[0]
    assert [[m["content"] for m in row] for row in item[EVENTS]] == [["at 9", None], []]


def test_changed_annotations_alone_change_the_output(tmp_path, merge):
    source = write_lerobot(tmp_path / "a", [20, 23], cameras=())
    merge(add_language(source, None))
    for path in source.glob("data/*/*"):
        table = pq.read_table(path)
        moved = pa.concat_arrays([table[EVENTS].chunk(0)[1:], table[EVENTS].chunk(0)[:1]])
        pq.write_table(table.set_column(table.column_names.index(EVENTS), EVENTS, moved), path)
    assert said(merge(source), "interjection")[0] == (1, 1, "at 2")


def test_what_is_said_of_an_image_follows_its_camera(tmp_path, merge):
    source = annotated(tmp_path / "a", cameras=[FRONT])
    shift = json.dumps([{"shift": {"feature": "observation.images.top", "frames": 2}}])
    merged = merge(
        source, "--rename", f"{FRONT}=observation.images.top", "--set", f"transforms={shift}"
    )
    assert said(merged, "vqa")[:3] == [(1, n + 2, f'{{"point": [{n}, 4]}}') for n in EVENT_FRAMES]
    assert said(merged, "interjection")[:3] == [(1, n, f"at {n}") for n in EVENT_FRAMES]
    cameras = {m["camera"] for row in frames_in(merged) for m in row[EVENTS]}
    assert cameras == {None, "observation.images.top"}
    for name, flags in {"b": ("--drop", FRONT), "c": ("--set", "orientation=rotate_180")}.items():
        merged = merge(source, *flags, name=name)
        assert (said(merged, "vqa"), len(said(merged, "interjection"))) == ([], 6)
        assert "Language events" in notes_of(merged)


def test_a_new_task_is_not_hidden_by_paraphrases_of_the_old(tmp_path, merge):
    source = annotated(tmp_path / "a")
    edit_episodes(source, lambda rows: [row.update(goal="wave") for row in rows])
    new = (("new", ("--task", "wave"), 0), ("other", ("--set", "task_key=goal"), 0))
    for name, flags, count in (("same", (), 2), *new):
        row = frames_in(merge(source, *flags, name=name))[-1]
        assert sum(message["style"] == "task_aug" for message in row[LASTING]) == count


def test_a_cut_that_leaves_no_stage_leaves_none_for_sarm(tmp_path, merge):
    source = annotated(tmp_path / "a")
    edit_episodes(source, lambda rows: rows[0].update(dense_subtask_end_frames=[7, 13, 15]))
    shift = json.dumps([{"shift": {"feature": "action", "frames": 16}}])
    listed = episodes_of(merge(source, "--set", f"transforms={shift}"))
    assert [entry["dense_subtask_names"] for entry in listed] == [None, ["lift"]]
    assert [entry["dense_subtask_end_frames"] for entry in listed] == [None, [6]]


def test_a_column_of_the_episode_table_with_a_value_a_frame_follows_the_rows(tmp_path, merge):
    source = write_lerobot(tmp_path / "a", [12], cameras=())
    edit_episodes(source, lambda rows: rows[0].update(weights=list(range(12))))
    (entry,) = episodes_of(merge(source, "--resample", "10"))
    assert entry["weights"] == [0, 3, 6, 9]


def test_each_can_be_dropped(tmp_path, merge):
    drops = [part for key in (EVENTS, "tools", "scores/*") for part in ("--drop", key)]
    merged = merge(annotated(tmp_path / "a"), *drops)
    info = read_json(merged / "meta/info.json")
    assert (LASTING in info["features"], EVENTS in info["features"]) == (True, False)
    assert ("tools" in info, (merged / "scores").exists()) == (False, False)


def test_columns_without_a_message_are_carried(tmp_path, merge):
    source = add_language(write_lerobot(tmp_path / "a", [2, 2], cameras=()))
    assert [row[EVENTS] for row in frames_in(merge(source))] == [[]] * 4


def test_a_message_without_a_time_costs_only_its_episode(tmp_path, check):
    source = annotated(tmp_path / "a")
    (path,) = source.glob("data/*/*")
    table = pq.read_table(path)
    cells = table[LASTING].to_pylist()
    cells[-1][0]["timestamp"] = None
    pq.write_table(table.drop_columns(LASTING).append_column(LASTING, pa.array(cells)), path)
    assert (check(source), check(source, "--drop", LASTING)) == ({("unreadable", 1)}, set())


def test_wrong_language_in_the_output_is_found(tmp_path, cli, monkeypatch):
    real = written_rows.language_column
    monkeypatch.setattr(written_rows, "language_column", lambda *given: real(*given)[::-1])
    done = cli("merge", annotated(tmp_path / "a"), "-o", tmp_path / "out")
    assert (done.code, f"{EVENTS} of episode 0" in done.out + done.err) == (1, True)


class TestScores:
    def test_a_frame_that_was_not_scored_gets_none(self, tmp_path, merge):
        source = add_score(
            write_lerobot(tmp_path / "a", [20, 23], cameras=()), step=5, episodes=[1]
        )
        merged = merge(source, "--resample", 15)
        assert scored_in(merged) == [(2, 0), (2, 10), (2, 20)]

    @pytest.mark.parametrize("fault", ["totals", "rows"])
    def test_a_stale_one_is_left_out(self, tmp_path, merge, check, fault):
        source = write_lerobot(tmp_path / "a", [10, 10], cameras=())
        other = write_lerobot(
            tmp_path / "b", [10, 10, 10] if fault == "totals" else [9, 11], cameras=()
        )
        (add_score(other) / "scores").rename(source / "scores")
        assert ("data-unread", None) in check(source, severity="warning")
        assert not (merge(source) / "scores").exists()

    def test_a_damaged_one_is_an_error_until_it_is_dropped(self, tmp_path, check):
        cut_footer(annotated(tmp_path / "a") / "scores/progress.parquet")
        assert check(tmp_path / "a") == {("file-truncated", None)}
        assert check(tmp_path / "a", "--drop", "scores/progress") == set()

    def test_those_of_two_models_are_described_by_what_both_say(self, tmp_path, merge):
        for name, take in (("a", 1), ("b", 3)):
            info = {"signals": {"value": {}}, "made": {"by": name, "kind": "sarm"}}
            add_score(write_lerobot(tmp_path / name, [4, 5], take, cameras=()), info=info)
        merged = merge(tmp_path / "a", tmp_path / "b")
        file = pq.ParquetFile(merged / "scores/progress.parquet")
        stated = {k.split(b".")[-1]: v for k, v in file.schema_arrow.metadata.items()}
        assert json.loads(stated[b"info"]) == {"signals": {"value": {}}, "made": {"kind": "sarm"}}
        assert (json.loads(stated[b"dataset"])["repo_id"], file.num_row_groups) == ("lab/a", 4)
        findings = read_json(tmp_path / "merged.report/report.json")["findings"]
        assert any("another way" in finding["problem"] for finding in findings)

    @pytest.mark.slow
    def test_unlike_ones_are_refused_also_behind_a_source_without_any(self, tmp_path, cli):
        sources = [write_lerobot(tmp_path / f"s{n}", [4, 5], 2 * n, cameras=()) for n in range(3)]
        add_score(sources[1]), add_score(sources[2], dtype="int64")
        done = cli("merge", *sources, "-o", tmp_path / "out")
        assert (done.code, "value as int64, not value as float" in done.out) == (1, True)
        own = {"s1": "s1", "s2": {"path": "s2", "rename": {"scores/progress": "scores/other"}}}
        materialized(
            write_settings(tmp_path, own),
            "source/s1",
            "source/s2",
            "catalog",
            "validation_report",
            "merged/default",
        )
        merged = tmp_path / "build/merged/default"
        assert [{take for take, _ in scored_in(merged, n)} for n in ("progress", "other")] == [
            {2, 3},
            {4, 5},
        ]


def test_tools_of_one_name_must_take_the_same_arguments(tmp_path, cli, merge):
    one, other = annotated(tmp_path / "a"), annotated(tmp_path / "b", 3)
    wave = {"type": "function", "function": {"name": "wave"}}
    edit_info(other, lambda info: info["tools"].append(wave))
    edit_info(other, lambda info: info["tools"][0]["function"].update(description="Speak."))
    assert read_json(merge(one, other) / "meta/info.json")["tools"] == [TOOL, wave]
    edit_info(other, lambda info: info["tools"][0]["function"].update(parameters={}))
    done = cli("merge", one, other, "-o", tmp_path / "out")
    assert (done.code, "The tool say" in done.out) == (1, True)


def test_further_columns_keep_their_names_and_types(tmp_path, merge):
    day = datetime.datetime(2025, 3, 1, 9, 30, tzinfo=datetime.UTC)
    cells = {
        "a": {"operator": "kim", "at": day, "rating": 3},
        "b": {"rating": "good", "empty": {"x": None}},
    }
    for take, (name, own) in enumerate(cells.items()):
        edit_episodes(
            write_lerobot(tmp_path / name, [4], take, cameras=()),
            lambda r, own=own: r[0].update(own),
        )
    merged = merge(tmp_path / "a", tmp_path / "b")
    found = [[entry[key] for key in ("operator", "at", "rating")] for entry in episodes_of(merged)]
    assert found == [["kim", day, "3"], [None, None, "good"]]


def test_repair_keeps_them(tmp_path, cli):
    source = annotated(tmp_path / "a", cameras=[FRONT])
    move_span(source, 1, frames=300)
    edit_episodes(source, lambda rows: rows[0].update(length=19))
    before = snapshot(source)
    done = cli("repair", source, "-o", tmp_path / "out")
    assert (done.code, snapshot(source)) == (0, before), done.out
    assert_on_their_frames(tmp_path / "out")
    assert read_json(tmp_path / "out/meta/info.json")["tools"] == [TOOL]


@pytest.mark.parametrize("to", ["lerobot_v21", "robomimic", "zarr", "rlds"])
def test_exports_hold_them_as_plain_columns(tmp_path, merge, to):
    source = add_score(annotated(tmp_path / "a"), "sparse", step=2)
    robomill.export(source, tmp_path / "out", to)
    assert "scores.sparse.value" in " ".join(read_json(tmp_path / "out" / EXPORT_NOTES)["notes"])
    for row in frames_in(merge(tmp_path / "out")):
        take, frame = row[STATE][:2]
        assert row["language.subtask"] == stage_at(frame)
        assert row["language.task_aug"] == "take it\nget it"
        assert row["language.interjection"] == (f"at {frame:g}" if frame in EVENT_FRAMES else "")
        assert row["scores.progress.value"] == 100 * take + frame
    if to == "lerobot_v21":
        entry = json.loads((tmp_path / "out/meta/episodes.jsonl").read_text().splitlines()[0])
        assert entry["dense_subtask_start_frames"] == list(STAGES.values())
