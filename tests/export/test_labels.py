"""No dataset calls a validation episode `train`, and each holds the same out when it is read."""

import pyarrow.parquet as pq
import pytest
import yaml

import robomill
from robomill.core.sides import TRAIN, Side
from robomill.store import hub
from robomill.writers import labels
from robomill.writers.lerobot import meta
from tests.kit.lerobot import edit_info, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import assert_sound, episodes_of, read_json, snapshot
from tests.kit.running import materialize, write_settings

GROUPS = {"train": {"default": {"source": "b"}}, "night-shift": {"default": {"tasks": "place"}}}


def _source(root, splits, first_take=1, **options):
    write_lerobot(root, [5, 6, 7, 8], first_take, **options)
    edit_info(root, lambda info: info.update(splits=splits))
    return root


def _called_train(root):
    """The episodes that the dataset's table or its info.json calls so."""
    start, stop = read_json(root / "meta/info.json")["splits"].get("train", "0:0").split(":")
    named = {n for n, e in enumerate(episodes_of(root)) if "train" in e["source_splits"]}
    return named | set(range(int(start), int(stop)))


def _held_out_again(root, folder):
    notes = robomill.export(root, folder, "lerobot_v21").episodes_by_side
    return sum(count for side, count in notes.items() if side != "train")


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    """The folder that would have been uploaded."""

    def upload(folder, target, earlier, card):
        (folder / "README.md").write_text(card(b""), encoding="utf-8")
        folder.rename(tmp_path / "hub")
        return "commit"

    monkeypatch.setattr(hub, "upload", upload)
    return tmp_path / "hub"


def test_the_published_copy_says_which_episodes_train(tmp_path, uploads):
    _source(tmp_path / "a", {"train": "0:4"}, tasks=["pick", "place"])
    _source(tmp_path / "b", {"train": "0:4"}, 5, tasks=["pick"])
    more = {"valid_datasets": GROUPS, "publish": {"default": "lab/out"}, "videos": False}
    run_steps(write_settings(tmp_path, {"b": "b", "a": "a"}, **more))
    build = tmp_path / "build"
    assert assert_sound(uploads, own_stats=False) == [1, 3, 5, 6, 7, 8, 2, 4]
    splits = {"train": "0:2", "valid_train": "2:6", "valid_night-shift": "6:8"}
    assert read_json(uploads / "meta/info.json")["splits"] == splits
    assert _called_train(uploads) == {0, 1}
    assert read_json(uploads / "meta/stats.json") == read_json(build / "stats/default/stats.json")
    _, head, text = (uploads / "README.md").read_text().split("---\n", 2)
    numbers = {
        own["split"]: {
            n for p in own["path"] for n in pq.read_table(uploads / p)["episode_index"].to_pylist()
        }
        for own in yaml.safe_load(head)["configs"][0]["data_files"]
    }
    assert numbers == {"train": {0, 1}, "valid_train": {2, 3, 4, 5}, "valid_night_shift": {6, 7}}
    assert 'LeRobotDataset("lab/out", episodes=list(range(2)))' in text
    for folder in (build / "merged/default", *build.glob("training/valid/*/default")):
        assert _called_train(folder) == set()
    assert _called_train(build / "training/train/default") == {0, 1}
    (again := tmp_path / "again").mkdir()
    run_steps(write_settings(again, {"hub": str(uploads)}, videos=False))
    assert assert_sound(again / "build/training/train/default") == [1, 3]


def test_a_split_that_was_told_to_train_is_published_as_the_merged_dataset(tmp_path, uploads):
    _source(tmp_path / "a", {"train": "0:3", "val": "3:4"}, cameras=())
    more = {"hold_out_source_splits": False, "publish": {"default": "lab/out"}}
    run_steps(write_settings(tmp_path, {"a": "a"}, **more))
    assert "Splits" not in (uploads / "README.md").read_text()
    (uploads / "README.md").unlink()
    assert snapshot(uploads) == snapshot(tmp_path / "build/merged/default")
    assert (_called_train(uploads), _held_out_again(uploads, tmp_path / "x")) == ({0, 1, 2, 3}, 0)


@pytest.mark.parametrize(
    ("sources", "splits", "training"),
    [("a", {"train": "0:3", "valid": "3:4"}, {0, 1, 2}), ("ab", {}, {0, 1, 2, 4, 5, 6})],
)
def test_a_merge_keeps_the_sources_validation_split(tmp_path, merge, sources, splits, training):
    own = {"train": "0:3", "val": "3:4"}
    paths = [
        _source(tmp_path / name, own, 1 + 4 * at, cameras=()) for at, name in enumerate(sources)
    ]
    merged = merge(*paths)
    assert (read_json(merged / "meta/info.json")["splits"], _called_train(merged)) == (
        splits,
        training,
    )
    assert _held_out_again(merged, tmp_path / "x") == len(sources)


@pytest.mark.parametrize("to", ["lerobot_v21", "rlds", "robomimic", "zarr", "aloha"])
@pytest.mark.varied
def test_an_export_does_not_call_a_group_train(tmp_path, merge, to):
    paths = [
        _source(tmp_path / n, {"train": "0:4"}, take, cameras=())
        for n, take in (("a", 1), ("b", 5))
    ]
    out = robomill.export(
        paths, tmp_path / "out", to, valid_datasets={"train": GROUPS["train"]}
    ).path
    again = merge(out)
    assert sorted(assert_sound(again)[number] for number in _called_train(again)) == [1, 2, 3, 4]


@pytest.mark.parametrize("name", ["valid", "test", "train", "held", "valid_held", "2"])
def test_a_groups_label_is_held_out_by_a_reader(name):
    assert labels.contradicts(TRAIN, labels.label_of(Side(name)))


def test_a_wrong_label_fails_the_read_back(tmp_path, monkeypatch):
    _source(tmp_path / "a", {"train": "0:4"}, cameras=())
    settings = write_settings(tmp_path, {"a": "a"}, valid_datasets={"default": {"fraction": 0.3}})
    monkeypatch.setattr(meta, "split_names", lambda _, in_source: in_source)
    assert "is stated wrongly" in materialize(settings).failures
