import csv
import io
import json
import shutil

import pyarrow.parquet as pq
import pytest

import robomill
from robomill.store.workspace import Workspace
from tests.kit.lerobot import write_lerobot
from tests.kit.oracle import episodes_of, snapshot
from tests.kit.running import materialize, materialized, write_settings


def _spoil(episode, values):
    if episode == 1:
        values["action"][2] = 9


def _catalog(folder):
    return pq.read_table(folder / "build/catalog/episodes.parquet").to_pylist()


def test_every_episode_has_a_row_also_when_the_gate_closes(tmp_path):
    write_lerobot(tmp_path / "a", [6, 6, 6, 15], cameras=(), columns=_spoil)
    write_lerobot(tmp_path / "b", [6], cameras=())
    sources = {"a": {"path": "a", "exclude_episodes": [2]}, "b": "b"}
    common = {"on_duplicate": "drop", "valid_datasets": {"seen": {"default": {"tasks": "place"}}}}
    statuses = ["kept", "quarantined", "excluded", "kept", "duplicate"]
    assert not materialize(write_settings(tmp_path, sources, **common)).success
    assert [(row["status"], row["side"]) for row in _catalog(tmp_path)] == [
        (status, None) for status in statuses
    ]
    materialized(write_settings(tmp_path, sources, on_invalid="quarantine", **common))
    rows = _catalog(tmp_path)
    assert [row["side"] for row in rows] == ["train", None, None, "seen", None]
    assert (rows[1]["codes"], rows[4]["id"]) == (["action-out-of-range"], rows[0]["id"])
    assert [rows[3][key] for key in ("task", "frames", "seconds")] == ["place", 15, 0.5]
    merged = episodes_of(tmp_path / "build/merged/default")
    assert [e["episode_hash"][:16] for e in merged] == [rows[0]["id"], rows[3]["id"]]


def test_ids_and_sides_stay_when_episodes_are_rescaled_resampled_or_trimmed(tmp_path):
    def idle_start(_, values):
        values["action"][:35] = values["action"][35]

    def sides(embodiment, **source):
        given = {"valid_datasets": {"default": {"fraction": 0.4}}, "embodiments": embodiment}
        materialized(write_settings(tmp_path, {"a": {"path": "a", **source}}, **given))
        return {row["id"]: row["side"] for row in _catalog(tmp_path)}, _catalog(tmp_path)[0]

    write_lerobot(tmp_path / "a", [45] * 10, cameras=(), columns=idle_start)
    before, plain = sides({})
    changed = {"action_range": [-2, 2], "rescale_actions": True, "trim_idle": True}
    after, row = sides({"default": {"fps": 15}}, **changed)
    assert (after, set(before.values())) == (before, {"train", "valid"})
    assert (plain["frames"], row["frames"]) == (45, 5)


def test_the_command_lists_sorts_and_filters_a_project_as_it_is_now(tmp_path, cli):
    write_lerobot(tmp_path / "in/a", [6, 9, 7], cameras=())
    settings = write_settings(tmp_path, {"a": "in/*"})

    def frames(*flags):
        return [row["frames"] for row in json.loads(cli("episodes", "--json", *flags).out)]

    assert frames("-c", settings) == [6, 9, 7]
    materialized(settings)
    before = snapshot(tmp_path / "build")
    assert frames("-c", settings, "--where", "task = 'pick'", "--sort", "-frames") == [7, 6]
    write_lerobot(tmp_path / "in/b", [8], 9, cameras=())
    assert frames("-c", settings, "--sort", "frames") == frames(tmp_path / "in", "--sort", "frames")
    with Workspace(tmp_path / "build").locked():
        assert frames("-c", settings) == [6, 9, 7, 8]
    assert "4 episodes" in cli("episodes", "-c", settings).out
    assert "0 episodes" in cli("episodes", "-c", settings, "--where", "false").out
    assert snapshot(tmp_path / "build") == before


def test_the_table_says_in_full_why_an_episode_is_not_kept(tmp_path, cli):
    source = write_lerobot(tmp_path / "a", [6, 9], cameras=())
    assert "reason" not in cli("episodes", source).out
    call = "episodes", source, "--action-range", 5, 6, "--exclude", 0
    reasons = [row["reason"] for row in json.loads(cli(*call, "--json").out)]
    _, *lines, _ = cli(*call).out.splitlines()
    assert len(set(reasons)) == 2
    assert all(line.endswith(reason) for line, reason in zip(lines, reasons, strict=True))


@pytest.mark.parametrize(
    "where",
    [
        "task IN (SELECT content FROM read_text('{secret}'))",
        "EXISTS (FROM '{secret}')",
        "true); COPY episodes TO '{secret}'; SELECT (1",
        "lenght > 3",
    ],
)
def test_a_condition_reaches_no_file_and_says_what_is_wrong(tmp_path, cli, where):
    secret = tmp_path / "secret.csv"
    secret.write_text("pick")
    source = write_lerobot(tmp_path / "a", [5], cameras=())
    done = cli("episodes", source, "--where", where.format(secret=secret))
    assert (done.code, done.out, secret.read_text()) == (2, "", "pick")
    assert done.err.startswith("Error: where: ")


def test_in_csv_a_task_stays_text(tmp_path, cli):
    tasks = ["=1+1", "-2", " @x", 'say "a, b"\nthen stop']
    source = write_lerobot(tmp_path / "a", [5] * 4, cameras=(), tasks=tasks)
    rows = csv.DictReader(io.StringIO(cli("episodes", source, "--csv").out))
    assert [row["task"] for row in rows] == ["'=1+1", "'-2", "' @x", tasks[3]]


def test_a_recording_keeps_its_name_when_a_neighbour_appears(tmp_path):
    first = write_lerobot(tmp_path / "in/monday/a", [5], cameras=())
    (alone,) = robomill.episodes(tmp_path / "in")
    shutil.copytree(first, tmp_path / "in/tuesday/a")
    assert [row.recording for row in robomill.episodes(tmp_path / "in")] == [
        alone.recording,
        "tuesday/a",
    ]
