"""Actions relative to the state: their stats, their items, and where they are refused."""

import json
import shutil

import numpy as np
import pytest

from robomill.core.errors import SettingsError
from robomill.store.stamps import read_stamp
from robomill.training.dataset import WindowDataset
from tests.kit.lerobot import STATE, edit_info, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import assert_stats, episodes_of, read_json, rows_of
from tests.kit.running import write_settings
from tests.training.project import assert_item, settings_of


def test_relative_actions_have_their_own_labelled_stats(recorded):
    run_steps(
        settings_of(recorded, normalization={"relative_actions": True, "absolute_dimensions": [-1]})
    )
    dataset = WindowDataset(recorded / "build/training/train/arm")
    items = list(dataset)
    for item in items:
        take, frame = assert_item(dataset, item)
        assert item["action_origin"].tolist() == [take, frame, 0]
    scaled = np.concatenate([item["action"] for item in items])
    assert (scaled.min(axis=0).tolist(), scaled.max(axis=0).tolist()) == ([-1] * 3, [1] * 3)
    folder = recorded / "build/training/train/arm"
    own = read_json(folder / "meta/training.json")["relative_actions"]["stats"]
    actions = dataset.unnormalize("action", scaled)
    np.testing.assert_allclose(own["mean"], actions.mean(axis=0), atol=1e-5)
    # openpi's chunk starts at each frame, whatever the windows observe.
    rows, chunks = rows_of(folder), []
    for episode in episodes_of(folder):
        last = episode["dataset_to_index"] - 1
        for now in range(episode["dataset_from_index"], last + 1):
            origin = rows["observation.state"][now, :3] * [1, 1, 0]
            chunks.append(rows["action"][np.minimum(now + np.arange(16), last)] - origin)
    stored = read_json(recorded / "build/stats/arm/norm_stats_relative.json")
    np.testing.assert_allclose(
        stored["norm_stats"]["actions"]["std"], np.concatenate(chunks).std(axis=0), atol=1e-5
    )
    assert (stored["horizon"], stored["absolute_dimensions"]) == (16, [2])
    # LeRobot's chunks are those that lie within an episode.
    lengths = [episode["length"] for episode in episodes_of(folder)]
    is_whole = np.concatenate([np.arange(length) <= length - 16 for length in lengths])
    for place in (folder, recorded / "build/training/valid/new/arm"):
        carried = read_json(place / "meta/stats.json")["action"]
        assert_stats(carried, np.concatenate(np.array(chunks)[is_whole]))
    assert_stats(read_json(recorded / "build/stats/arm/stats.json")["action"], rows["action"])
    notes = [
        read_stamp(recorded / f"build/stats/{name}").summary["notes"] for name in ("arm", "sim")
    ]
    assert "--policy.chunk_size=16 --policy.n_action_steps=8 " in notes[0][0]
    assert notes[0][0].endswith("""'--policy.relative_exclude_joints=["z"]'""")
    assert "gets absolute stats" in notes[1][0]


_SWAPPED_ARMS = {
    "state": {"left_arm": {"start": 0, "end": 2}, "right_arm": {"start": 2, "end": 4}},
    "action": {"right_arm": {"start": 0, "end": 2}, "left_arm": {"start": 2, "end": 3}},
}


@pytest.mark.parametrize(
    ("source", "modality", "said"),
    [
        ({"action_type": "delta"}, None, "dimension 0 of the action is a delta"),
        ({"transforms": [{"delta": {}}], "action_range": [-20, 20]}, None, "is a delta"),
        ({"action_type": "velocity"}, None, "dimension 0 of the action is a velocity"),
        ({}, _SWAPPED_ARMS, "right_arm is dimension 0 of the action, but 2 of the state"),
    ],
)
def test_relative_actions_stop_where_the_state_is_not_theirs(tmp_path, source, modality, said):
    root = write_lerobot(tmp_path / "a", cameras=(), names=None)
    if modality:
        (root / "meta/modality.json").write_text(json.dumps(modality))
    sources, relative = {"a": {"path": "a", **source}}, {"relative_actions": True}
    with pytest.raises(SettingsError, match=said):
        run_steps(write_settings(tmp_path, sources, normalization=relative))
    assert not list(tmp_path.glob("build/training/*"))


def test_a_commanded_velocity_can_be_relative_to_a_measured_one(tmp_path):
    write_lerobot(tmp_path / "a", cameras=(), names=None)
    names = ["x.vel", "y.vel", "theta.vel"]
    sources = {"a": {"path": "a", "names": {"action": names, STATE: [*names, "battery"]}}}
    run_steps(write_settings(tmp_path, sources, normalization={"relative_actions": True}))
    assert WindowDataset(tmp_path / "build/training/train/default")[3]["action_origin"].any()


def test_a_stored_relative_folder_opens_whatever_the_order_of_its_names(tmp_path):
    """Release 0.2.0 wrote such folders."""
    write_lerobot(tmp_path / "a", cameras=())
    run_steps(write_settings(tmp_path, {"a": "a"}, normalization={"relative_actions": True}))
    folder = tmp_path / "build/training/train/default"
    copy = shutil.copytree(folder, tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / ".robomill.json").unlink()
    edit_info(copy, lambda info: info["features"][STATE].update(names=["w", "x", "y", "z"]))
    np.testing.assert_equal(WindowDataset(copy)[3], WindowDataset(folder)[3])
