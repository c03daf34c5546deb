"""Nothing that validates also trains."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import robomill
from robomill.catalog.likeness import Likeness, rounded_copies
from robomill.catalog.splits import Member, plain_task, split_episodes
from robomill.core.batch import Batch
from robomill.core.columns import table_of, to_column
from robomill.core.episode import Episode
from robomill.core.settings.schema import Rule
from robomill.ingest.sketches import sketches_of
from tests.kit.formats import write_rlds, write_robomimic
from tests.kit.lerobot import FRONT, edit_info
from tests.kit.motions import OTHER_KEYS, halved, motion, write_edits, write_motions
from tests.kit.oracle import takes_of
from tests.kit.running import materialize, materialized, write_settings

HALF = {"valid_datasets": {"default": {"fraction": 0.5}}}


def _sides(*paths, **options):
    return [row.side for row in robomill.episodes(paths, **options)]


def test_a_sources_own_validation_split_becomes_a_group(tmp_path):
    write_robomimic(tmp_path / "a.hdf5")
    run = materialized(write_settings(tmp_path, {"a": "a.hdf5"}, mixtures={"all": {}}))
    assert takes_of(tmp_path / "build/training/train/default") == [1, 3]
    assert takes_of(tmp_path / "build/training/valid/valid/default") == [2]
    assert run.assets["training/valid/valid/default"]["episodes"] == 1
    assert len(list(tmp_path.glob("build/versions/*/videos/valid/default/*.mp4"))) == 1
    assert list(robomill.validation_datasets(tmp_path / "build")) == ["valid"]
    materialized(write_settings(tmp_path, {"a": "a.hdf5"}, hold_out_source_splits=False))
    assert takes_of(tmp_path / "build/training/train/default") == [1, 2, 3]
    assert not list(tmp_path.glob("build/training/valid/*/*"))
    assert not list(tmp_path.glob("build/videos/*/*/*"))


def test_each_formats_splits_are_held_out(tmp_path):
    splits = {"test": {1: 6}, "train": {2: 6}, "val_unseen": {3: 6}, "value": {4: 6}}
    write_rlds(tmp_path / "r", splits)
    rows = robomill.episodes(tmp_path / "r", fps=5)
    assert sorted(row.side for row in rows) == ["test", "train", "train", "valid"]
    dataset = write_motions(tmp_path / "l", range(4))
    edit_info(dataset, lambda info: info.update(splits={"train": "0:3", "validation": "3:4"}))
    assert _sides(dataset) == ["train", "train", "train", "valid"]
    merged = robomill.merge(dataset, tmp_path / "merged").path
    assert _sides(merged) == _sides(dataset)
    exported = robomill.export(merged, tmp_path / "exported", "zarr")
    assert exported.episodes_by_side == {"train": 3, "valid/valid": 1}


def test_equal_splits_are_refused_with_the_setting_that_allows_them(tmp_path):
    write_rlds(tmp_path / "r", {"train": {1: 6, 2: 7}, "val": {1: 6, 2: 7}})
    run = materialize(write_settings(tmp_path, {"a": {"path": "r", "fps": 5}}))
    assert "hold_out_source_splits" in run.failures
    assert not (tmp_path / "build/training").exists()
    assert robomill.merge(tmp_path / "r", tmp_path / "merged", fps=5).episodes == 4


def test_a_held_out_task_is_known_however_it_is_spelt(tmp_path):
    spellings = ["Wipe the table", " wipe  the table.", "wipe\N{NO-BREAK SPACE}the_table!"]
    dataset = write_motions(tmp_path / "a", range(4), tasks=[*spellings, "wipe the tables"])
    rule = {"default": {"tasks": ["WIPE THE TABLE."]}}
    assert _sides(dataset, valid_datasets=rule) == ["valid"] * 3 + ["train"]
    assert len(set(map(plain_task, ["turn 90", "turn -90", "turn 9.0", "turn 90?"]))) == 4


def test_a_recording_that_two_embodiments_read_validates_in_both(tmp_path):
    write_motions(tmp_path / "in", range(12))
    sources = {"a": "in", "b": {"path": "in", "embodiment": "hand", **OTHER_KEYS}}
    materialized(write_settings(tmp_path, sources, **HALF))
    sides = [row.side for row in robomill.episodes(tmp_path / "robomill.yaml")]
    assert (sides[:12], set(sides)) == (sides[12:], {"train", "valid"})
    assert (tmp_path / "build/training/valid/valid/hand/meta/info.json").exists()


@settings(max_examples=60)
@given(
    st.lists(st.sets(st.integers(0, 30), min_size=8), min_size=2, max_size=4),
    st.lists(st.sampled_from([None, 1e-9, 0.1, 0.3]), min_size=4, max_size=4),
    st.integers(0, 5),
)
def test_no_take_trains_in_one_embodiment_and_validates_in_another(takes, fractions, seed):
    members = {
        str(at): [Member(f"{take}", "a", take, (), ("x",)) for take in own]
        for at, own in enumerate(takes)
    }
    rules = {
        str(at): {f"g{at % 2}": Rule(fraction=f)} if f else {} for at, f in enumerate(fractions)
    }
    try:
        splits = split_episodes(members, rules, seed)
    except robomill.SettingsError as error:
        assert "left for training" in str(error)  # noqa: PT017
        return
    trained = {members[name][n].take for name, own in splits.items() for n in own.train}
    for name, split in splits.items():
        assert split.groups.keys() >= rules[name].keys()
        assert not trained & {members[name][n].take for own in split.groups.values() for n in own}


def test_a_cut_episode_stays_with_its_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ids = [row.id for row in robomill.episodes(write_motions(tmp_path / "a", range(12)))]
    copy = write_motions(tmp_path / "b", range(12), frames=slice(None, None, 3), fps=10)
    edits = write_edits(tmp_path, {id_: {"frames": [1, 20]} for id_ in ids})
    sides = _sides("a", copy, resample=10, edits=edits, **HALF)
    assert (sides[:12], set(sides)) == (sides[12:], {"train", "valid"})


@pytest.mark.parametrize("rounded", [halved, lambda values: values.round(2)])
def test_a_rounded_copy_shares_the_split(tmp_path, rounded):
    paths = (
        write_motions(tmp_path / "a", range(30)),
        write_motions(tmp_path / "b", range(30), rounded),
    )
    sides = _sides(*paths, **HALF)
    assert sides[:30] == sides[30:]
    assert 8 < sides[:30].count("valid") < 22


def test_a_copy_with_the_same_video_shares_the_split(tmp_path):
    def filmed(episode, frames):
        noise = np.random.default_rng(episode).integers(0, 256, frames.shape)
        return np.where(noise < 40, noise, frames).astype(np.uint8)

    options = {"cameras": [FRONT], "pictures": filmed}
    paths = [write_motions(tmp_path / str(n), range(n, n + 8), **options) for n in (0, 20)]
    sides = _sides(*paths, **HALF)
    assert (sides[:8], set(sides)) == (sides[8:], {"train", "valid"})


def _pairs(actions):
    batch = Batch([Episode(table_of({"action": to_column(own.astype("f4"))})) for own in actions])
    looks = [Likeness(len(actions[0]), own, len(own), ()) for own in sketches_of(batch, "action")]
    return {tuple(sorted(pair)) for pair in rounded_copies(looks)}


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (90, 0), (400, 2048), (0.01, 0)])
def test_among_many_the_copies_are_found_and_nothing_else(scale, offset):
    actions = [motion(seed, width=6) * scale + offset for seed in range(3000)]
    copies = [halved(own) for own in actions[::7]]
    assert _pairs(actions + copies) == {(7 * n, 3000 + n) for n in range(len(copies))}


@pytest.mark.parametrize("offset", [0, 1000])
def test_repeats_of_one_movement_are_no_copies(offset):
    repeats = [offset + motion(0) + 0.08 * motion(seed) for seed in range(1, 300)]
    switching = [np.column_stack([own, 255.0 * (np.arange(len(own)) > 9)]) for own in repeats]
    assert _pairs(repeats) == _pairs(switching) == set()
