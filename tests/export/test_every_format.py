"""What holds for each format that `export` writes."""

import json

import numpy as np
import pytest

import robomill
from robomill.catalog.episode import CatalogEpisode
from robomill.core.settings.exports import FORMATS
from robomill.video.clip import Clip
from robomill.writers.lerobot import videos
from tests.export.loaders import LOADERS
from tests.kit import marks
from tests.kit.lerobot import FRONT, STATE, WRIST, edit_episodes, write_lerobot
from tests.kit.oracle import assert_sound, episodes_of, read_json, rows_of, snapshot, tasks_of
from tests.kit.sabotage import shift_actions

pytestmark = pytest.mark.parametrize("to", FORMATS)
LENGTHS = {1: 12, 2: 15, 3: 10, 4: 14, 5: 9, 6: 1}
GROUPS = {"seen": {"default": {"tasks": "place"}}, "other": {"default": {"source": "b"}}}
TAKES = {"train": [1, 3], "valid/seen": [2, 4], "valid/other": [5, 6]}


def more_columns(episode, values):
    count = len(values["action"])
    values["observation.clock"] = 10 + np.arange(count) / 7
    values["observation.grid"] = np.arange(count * 6, dtype=np.int16).reshape(count, 2, 3)
    values["next.reward"] = np.linspace(0, 1, count, dtype=np.float32)
    values["contact"] = np.arange(count) % 2 == 0
    values["remark"] = np.array([f"ü{frame // 4}" for frame in range(count)])
    values["annotation.human.subtask"] = values["task_index"].copy()


def _outcomes(rows):
    for row, success in zip(rows, (True, False, None, True), strict=True):
        row |= {"success": success, "operator": f"op{row['episode_index']}"}


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    edit_episodes(write_lerobot(folder / "a", columns=more_columns), _outcomes)
    write_lerobot(folder / "b", (9, 1), 5, tasks=["säge\n2"], columns=more_columns)
    return [folder / "a", folder / "b"]


@pytest.mark.varied
def test_every_picture_belongs_to_its_row_and_every_episode_to_its_side(to, sources, tmp_path):
    done = robomill.export(sources, tmp_path / "out", to, valid_datasets=GROUPS)
    assert (done.episodes, done.frames) == (6, 61)
    assert done.episodes_by_side == dict.fromkeys(TAKES, 2)
    ids = dict(zip(LENGTHS, (row.id for row in robomill.episodes(sources)), strict=True))
    sides = LOADERS[to](tmp_path / "out")
    assert {s: [int(e["state"][0, 0]) for e in own] for s, own in sides.items()} == TAKES
    for episode in (episode for own in sides.values() for episode in own):
        take = int(episode["state"][0, 0])
        count = LENGTHS[take]
        assert episode["id"] == ids[take]
        np.testing.assert_array_equal(episode["state"], marks.states(take, count))
        np.testing.assert_array_equal(episode["action"], marks.actions(take, count))
        assert episode["task"] == ["säge\n2" if take > 4 else ("place", "pick")[take % 2]] * count
        assert set(episode["pictures"]) == {"front", "wrist"}
        for pictures in episode["pictures"].values():
            assert list(map(marks.read_picture, pictures)) == [(take, n) for n in range(count)]


@pytest.mark.varied
def test_merged_again_it_is_the_same_data_with_no_settings(to, sources, tmp_path):
    first = robomill.merge(sources, tmp_path / "first").path
    out = robomill.export(sources, tmp_path / "out.zarr", to, valid={"source": "b"}).path
    merged = robomill.merge(out, tmp_path / "again")
    assert "data-unread" not in {finding.code for finding in merged.report.findings}
    again = merged.path
    assert assert_sound(again) == list(LENGTHS)
    before, after = rows_of(first), rows_of(again)
    pointer = "annotation.human.subtask"
    assert set(after) == set(before)
    for key in before.keys() - {pointer}:
        np.testing.assert_array_equal(after[key], before[key], key)
    assert tasks_of(again) == tasks_of(first)
    assert after[pointer].tolist() in (tasks_of(first), before[pointer].tolist())
    kept = ("episode_id", "success")
    for old, new in zip(episodes_of(first), episodes_of(again), strict=True):
        assert [new[key] for key in kept] == [old[key] for key in kept]
        assert json.loads(new["metadata"]).items() >= json.loads(old["metadata"]).items()
    assert [e["source_splits"][0] == "train" for e in episodes_of(again)] == [1, 1, 1, 1, 0, 0]
    info = read_json(again / "meta/info.json")
    assert (info["fps"], info["robot_type"]) == (30, "arm")
    assert info["features"]["action"]["names"] == ["x", "y", "z"]
    assert {FRONT, WRIST} < set(info["features"])


def test_an_export_brings_its_action_range_along(to, tmp_path):
    def in_degrees(episode, values):
        values["action"] *= 90

    source = write_lerobot(tmp_path / "a", (8,), cameras=(), columns=in_degrees)
    out = robomill.export(source, tmp_path / "out", to, action_range=(-90, 90)).path
    again = robomill.merge(out, tmp_path / "again").path
    assert read_json(again / "meta/robomill.json")["action_range"] == [[-90, 90]]


@pytest.mark.varied
def test_the_bytes_do_not_depend_on_the_workers(to, sources, tmp_path, monkeypatch):
    outputs = []
    for workers in ("1", "4"):
        monkeypatch.setenv("ROBOMILL_WORKERS", workers)
        outputs.append(snapshot(robomill.export(sources, tmp_path / workers, to).path))
    assert outputs[0] == outputs[1]


@pytest.mark.varied
def test_keys_are_renamed_and_wrong_ones_refused(to, sources, tmp_path, cli):
    out = tmp_path / "out"
    done = cli("export", sources[0], "--to", to, "-o", out, "--key", f"{FRONT}=img")
    assert (done.code, "Exported 4 episodes (4 train) and 51 frames" in done.out) == (0, True)
    assert set(LOADERS[to](out)["train"][0]["pictures"]) == {"img", "wrist"}
    assert read_json(out / "robomill-notes.json")["keys"][FRONT].endswith("img")
    before = snapshot(out)
    for keys, message in (
        ({"observation.images.top": "img"}, f"names observation.images.top, but .*{STATE}"),
        ({FRONT: "img", WRIST: "img"}, "would both be stored as"),
        ({FRONT: "../img"}, "cannot be a key"),
    ):
        with pytest.raises(robomill.SettingsError, match=message):
            robomill.export(sources[0], out, to, keys=keys)
    assert snapshot(out) == before


def test_bad_data_is_not_exported(to, tmp_path, cli):
    def spoil(episode, values):
        values["action"][3] = np.nan

    source = write_lerobot(tmp_path / "a", (8,), cameras=(), columns=spoil)
    done = cli("export", source, "--to", to, "-o", tmp_path / "out")
    assert (done.code, "action-not-finite" in done.out) == (1, True)
    assert not (tmp_path / "out").exists()


def test_a_writer_that_shifts_rows_is_caught(to, sources, tmp_path, monkeypatch):
    shift_actions(monkeypatch)
    with pytest.raises(robomill.OutputMismatch, match="values or tasks of episode 0 of a"):
        robomill.export(sources, tmp_path / "out", to)
    assert not (tmp_path / "out").exists()


def test_a_writer_that_takes_another_episodes_pictures_is_caught(to, tmp_path, monkeypatch):
    source, clip = write_lerobot(tmp_path / "a", (8, 8)), CatalogEpisode.clip
    monkeypatch.setattr(CatalogEpisode, "clip", lambda e, name: Clip(clip(e, name).path, 0, 8))
    monkeypatch.setattr(videos, "finished_video", lambda *_: None)
    with pytest.raises(robomill.OutputMismatch, match=f"images of {FRONT} in episode 1"):
        robomill.export(source, tmp_path / "out", to)
