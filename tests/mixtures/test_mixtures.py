import json
import pickle
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest

import robomill
from robomill import MixtureDataset
from robomill.core.settings.load import load_settings
from robomill.training.mixtures.plan import plan_mixture
from robomill.training.written import WrittenDataset
from tests.kit import marks
from tests.kit.lerobot import FRONT, STATE, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import read_json
from tests.kit.running import materialize, materialized, write_settings

SOURCES = {
    "kitchen": {"path": "kitchen", "embodiment": "arm"},
    "lift": {"path": "lift", "embodiment": "wide", "action_range": [-100, 100]},
    "shelf": {"path": "shelf", "embodiment": "arm"},
}
GROUPS = {"new": {"arm": {"tasks": "place"}, "wide": {"tasks": "place"}}}
MIXTURE = {
    "weights": {"kitchen": 1, "lift": 2, "shelf": 1},
    "cameras": {"main": ["top", FRONT], "wrist": "wrist"},
    "image_size": [36, 60],
    "width": 8,
}


def _actions(take, count=12):
    plain = marks.actions(take, count)
    return np.hstack([plain, -plain]) * 90 if 10 < take < 20 else plain


def _record(folder):
    def wide(episode, values):
        values["action"] = _actions(11 + episode, len(values["action"]))

    write_lerobot(folder / "kitchen", [12, 6, 12, 6, 12])
    top = {"cameras": ["observation.images.top"], "size": (96, 160), "names": None}
    write_lerobot(folder / "lift", [8, 6], 11, columns=wide, **top)
    write_lerobot(folder / "shelf", [12], 21)


def _settings(folder, mixture=MIXTURE, **more):
    more = {"valid_datasets": GROUPS, "videos": False, "windows": {"horizon": 4}} | more
    return write_settings(folder, SOURCES, mixtures={"all": mixture}, **more)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mixture")
    _record(folder)
    return folder / "build/mixtures/all", materialized(_settings(folder))


def _place(unnormalize, item):
    """Check the item against what was recorded, and return its take and frame."""
    take, frames = np.rint(unnormalize(STATE, item[STATE])[:, :2]).astype(int).T
    actions = _actions(take[0])[frames]
    np.testing.assert_allclose(unnormalize("action", item["action"]), actions, atol=1e-3)
    assert item["action_mask"].tolist() == [at < actions.shape[1] for at in range(8)]
    assert item[f"{STATE}_mask"].tolist() == [True] * 4 + [False] * 4
    assert not item["action"][:, ~item["action_mask"]].any()
    assert item["source"] == list(SOURCES)[take[0] // 10]
    for slot, is_filled in (("main", True), ("wrist", item["embodiment"] == "arm")):
        pictures = item[f"observation.images.{slot}"]
        assert (pictures.shape, item[f"observation.images.{slot}_mask"]) == (
            (2, 36, 60, 3),
            is_filled,
        )
        assert (
            marks.read_picture(pictures[1]) == (take[0], frames[1])
            if is_filled
            else not pictures.any()
        )
    return int(take[0]), int(frames[1])


def _places(mixture):
    return [
        _place(lambda key, values, e=item["embodiment"]: mixture.unnormalize(key, values, e), item)
        for item in mixture
    ]


def test_a_pass_holds_each_source_at_its_weight_in_one_shape(built):
    path, run = built
    mixture = MixtureDataset(path)
    places = _places(mixture)
    assert Counter(take // 10 for take, _ in places) == {0: 14, 1: 28, 2: 14}
    assert {take for take, _ in places} == {1, 3, 5, 11, 21}
    assert [len({p for p in places if p[0] // 10 == source}) for source in range(3)] == [14, 8, 12]
    lifted = np.concatenate([item["action"][:, :6] for item in mixture if item["source"] == "lift"])
    assert (lifted.min(), lifted.max()) == (-1, 1)
    shown = [record.data for record in run.assets["mixtures/all"]["sources"].records]
    assert [(row["share"], row["repeats_per_pass"]) for row in shown] == [
        (0.25, 0.3889),
        (0.5, 3.5),
        (0.25, 1.167),
    ]
    assert sorted(file.name for file in path.iterdir()) == [".robomill.json", "mixture.json"]


def test_the_order_repeats_resumes_and_splits_over_ranks(built):
    whole = _places(MixtureDataset(built[0], epoch=3))
    assert whole != _places(MixtureDataset(built[0]))
    assert whole != _places(MixtureDataset(built[0], epoch=3, seed=1))
    for rank in range(3):
        part = MixtureDataset(built[0], rank=rank, world_size=3)
        part.set_epoch(3, start=12)
        assert _places(pickle.loads(pickle.dumps(part))) == whole[12 + rank :: 3][:14]
    with pytest.raises(robomill.SettingsError, match="rank"):
        MixtureDataset(built[0], rank=2, world_size=2)


def test_a_batch_holds_the_same_items_as_indexing(built):
    class Tagged(MixtureDataset):
        def __getitem__(self, index):
            return super().__getitem__(index) | {"tag": index}

    indices = [*range(20), -1, 3]
    for mixture in (MixtureDataset(built[0], rank=1, world_size=2), Tagged(built[0])):
        batch = mixture.__getitems__(indices)
        assert {item["embodiment"] for item in batch} == {"arm", "wide"}
        np.testing.assert_equal(batch, [mixture[index] for index in indices])


def test_rows_are_mapped_and_a_pickle_holds_none(built):
    mixture = MixtureDataset(built[0])
    _places(mixture)
    mapped = {Path(region.path).name for region in psutil.Process().memory_maps()}
    assert {"action.npy", f"{STATE}.npy"} <= mapped
    assert marks.actions(1, 12)[:4].tobytes() not in pickle.dumps(mixture)


def test_validation_groups_come_in_the_same_shape(built):
    groups = robomill.validation_datasets(built[0])
    places = {
        (group, name): [_place(dataset.unnormalize, item) for item in dataset]
        for group, datasets in groups.items()
        for name, dataset in datasets.items()
    }
    assert places == {
        ("new", "arm"): [(take, frame) for take in (2, 4) for frame in range(6)],
        ("new", "wide"): [(12, frame) for frame in range(6)],
    }


def test_the_example_learns_and_prints_a_loss_per_group_and_robot(built):
    example = Path(__file__).parents[2] / "examples/train_mixture.py"
    done = subprocess.run(
        [sys.executable, example, built[0]], capture_output=True, text=True, check=True
    )
    losses = dict(line.split(": ") for line in done.stdout.splitlines())
    assert list(losses)[-2:] == ["new, arm", "new, wide"]
    assert float(losses["epoch 5"]) < float(losses["epoch 0"])


@pytest.mark.slow
def test_power_weighs_by_frames_and_an_open_mixture_outlives_its_run(built, tmp_path):
    _record(tmp_path)
    run_steps(_settings(tmp_path, keep_versions=1))
    path = tmp_path / "build/mixtures/all"
    mixture, expected = MixtureDataset(path), _places(MixtureDataset(built[0]))
    by_power = {"power": 0.5, "sources": ["kitchen", "shelf"]}
    run_steps(_settings(tmp_path, by_power, keep_versions=1, valid_datasets={}))
    card = read_json(path / "mixture.json")
    assert [source["draws"] for source in card["sources"]] == [40, 20]
    assert (card["slots"], card["width"]) == (["front", "wrist"], 4)
    assert _places(mixture) == expected
    with pytest.raises(robomill.NotTrainingData, match="copy the whole version"):
        MixtureDataset(shutil.copytree(path, tmp_path / "elsewhere/copy"))
    run_steps(write_settings(tmp_path, SOURCES))
    assert not path.exists()


@pytest.mark.slow
def test_the_mixture_follows_the_order_of_sources_across_robots(built, tmp_path):
    project = shutil.copytree(built[0].parents[2], tmp_path / "copy")
    settings, order = read_json(_settings(project)), ["kitchen", "shelf", "lift"]
    sources = settings.pop("sources")
    run_steps(write_settings(project, {name: sources[name] for name in order}, **settings))
    card = read_json(project / "build/mixtures/all/mixture.json")
    assert [source["name"] for source in card["sources"]] == order


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"width": 5}, "action of wide has 6 values"),
        ({"cameras": {"main": "front", "side": ["left"]}}, "cameras.side: nothing fills"),
        ({"image_size": None}, "[48, 80], [96, 160]"),
    ],
)
@pytest.mark.varied
def test_a_mixture_that_cannot_be_is_a_clear_error(built, tmp_path, change, words):
    project = shutil.copytree(built[0].parents[2], tmp_path / "copy")
    assert words in materialize(_settings(project, MIXTURE | change)).failures


@pytest.mark.slow
def test_a_robot_without_a_state_unnormalises_it_to_no_dimensions(tmp_path):
    write_lerobot(tmp_path / "a", [5], cameras=(), columns=lambda _, values: values.pop(STATE))
    run_steps(write_settings(tmp_path, {"a": "a"}, mixtures={"all": {}}))
    mixture = MixtureDataset(tmp_path / "build/mixtures/all")
    item = mixture[0]
    assert (item[STATE].shape, item[f"{STATE}_mask"].any()) == ((16, 3), False)
    assert mixture.unnormalize(STATE, item[STATE], "default").shape == (16, 0)


@pytest.mark.parametrize("other", [f"{FRONT}_mask", "front"])
def test_cameras_of_like_names_never_share_a_key(tmp_path, other):
    source = write_lerobot(tmp_path / "a", [3], cameras=[FRONT, other])
    datasets = {"default": WrittenDataset(robomill.merge(source, tmp_path / "merged").path)}
    mixtures = {"usual": {}, "named": {"cameras": {"one": FRONT, "two": other}}}
    settings = load_settings(write_settings(tmp_path, {"a": "a"}, mixtures=mixtures))
    with pytest.raises(robomill.SettingsError, match=f"would both use the key {FRONT}"):
        plan_mixture(settings, "usual", datasets, {"default": ""}, {"default": []})
    card = plan_mixture(settings, "named", datasets, {"default": ""}, {"default": []})
    assert card.embodiments["default"].cameras == {"one": FRONT, "two": other}


@pytest.mark.parametrize(
    ("mixture", "words"),
    [
        ({"weights": {"kichen": 1}}, "'kichen' is no source; there are kitchen, lift, shelf"),
        ({"weights": {"lift": 1}, "power": 1}, "either"),
        ({"weights": {"lift": 0}}, "no source"),
        ({"weights": {"lift": -1}}, "weights.lift"),
    ],
)
def test_wrong_weights_are_refused_at_once(tmp_path, mixture, words):
    with pytest.raises(robomill.SettingsError, match=words):
        robomill.run(_settings(tmp_path, mixture))


def test_all_items_have_the_subtasks_and_labels_of_any_robot(tmp_path):
    write_lerobot(tmp_path / "a", [6, 5], cameras=())
    write_lerobot(tmp_path / "b", [5, 4], 11, cameras=())
    told = {"subtasks": [{"frames": [0, 2], "text": "reach"}], "labels": {"helped": [[1, 3]]}}
    (tmp_path / "edits.yaml").write_text(json.dumps({robomill.open(tmp_path / "a")[0].id: told}))
    sources = {name: {"path": name, "embodiment": name} for name in "ab"}
    groups = {name: {"tasks": "place"} for name in "ab"}
    more = {"mixtures": {"all": {}}, "valid_datasets": groups, "windows": {"horizon": 4}}
    run_steps(write_settings(tmp_path, sources, **more))
    mixture = MixtureDataset(tmp_path / "build/mixtures/all")
    held_out = [item for own in mixture.validation_datasets()["valid"].values() for item in own]
    seen = set()
    for item in (*mixture, *held_out):
        state = mixture.unnormalize(STATE, item[STATE], item["embodiment"])
        (take, *_), frames = np.rint(state[:, :2]).astype(int).T
        assert item["subtask"] == ("reach" if take == 1 and frames[1] < 2 else "")
        assert item["helped"].tolist() == [[take == 1 and 1 <= frame < 3] for frame in frames]
        assert (item["helped_mask"], item["paraphrase"]) == (take < 10, item["task"])
        assert item.keys() == held_out[0].keys()
        seen.add(take)
    assert seen == {1, 2, 11, 12}
