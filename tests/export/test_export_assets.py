import shutil

import pytest

from dagster_robomill.reloading import graph_key
from robomill.core.errors import SettingsError
from robomill.core.layout import Column
from robomill.core.settings import parse_settings
from robomill.stats.trainers import openvla_mask
from tests.export.loaders import lerobot_v21
from tests.kit.lerobot import edit_info, write_lerobot
from tests.kit.oracle import read_json, snapshot, takes_of
from tests.kit.running import materialize, materialized, write_settings

KEY = "exports/lerobot_v21/default"


def _settings(tmp_path, exports=("lerobot_v21",), fraction=0.3):
    rules = {"default": {"fraction": fraction}}
    more = {"exports": {"default": exports}, "valid_datasets": rules, "videos": False}
    return write_settings(tmp_path, {"a": "a"}, **more)


@pytest.mark.slow
def test_an_export_is_part_of_a_version_and_is_retired(tmp_path):
    write_lerobot(tmp_path / "a", cameras=())
    run, build = materialized(_settings(tmp_path)), tmp_path / "build"
    takes = [int(episode["state"][0, 0]) for episode in lerobot_v21(build / KEY)["train"]]
    assert takes == takes_of(build / "training/train/default")
    assert run.assets[KEY]["episodes_by_side"]["train"] == len(takes) < 4
    kept = build / "versions" / run.assets["manifest"]["version"] / KEY
    assert snapshot(kept) == snapshot(build / KEY)
    assert materialized(_settings(tmp_path), KEY).assets[KEY]["reused"]
    shutil.rmtree(build / KEY)
    assert f"{KEY} is missing" in materialize(_settings(tmp_path), "manifest").failures
    materialized(_settings(tmp_path), KEY)
    materialized(_settings(tmp_path, exports=[]))
    assert (kept.exists(), (build / KEY).exists()) == (True, False)
    stats = read_json(build / "stats/default/dataset_statistics.json")["default"]["action"]
    assert (stats["mask"], stats["p01"]) == ([True] * 3, stats["q01"])


@pytest.mark.slow
def test_an_export_launched_alone_stands_behind_the_gate(tmp_path):
    source = write_lerobot(tmp_path / "a", cameras=())
    assert "have not been checked" in materialize(_settings(tmp_path), KEY).failures
    materialized(_settings(tmp_path))
    before = snapshot(tmp_path / "build/exports")
    edit_info(source, lambda info: info.update(fps=10))
    assert not materialize(_settings(tmp_path)).success
    assert "failed their checks" in materialize(_settings(tmp_path), KEY).failures
    assert snapshot(tmp_path / "build/exports") == before


def _parsed(tmp_path, exports):
    return parse_settings({"sources": {"a": "a"}, "exports": exports}, tmp_path, "settings")


def test_formats_reshape_the_graph_and_their_options_do_not(tmp_path):
    shapes = ("lerobot_v21", [{"lerobot_v21": {"action_horizon": 5}}], {"lerobot_v21": None}, None)
    *same, none = (graph_key(_parsed(tmp_path, {"default": shape})) for shape in shapes)
    assert (len(set(same)), none in same) == (1, False)


@pytest.mark.parametrize(
    ("exports", "message"),
    [
        ({"arm": ["lerobot_v21"]}, "exports.arm: unknown embodiment"),
        ({"default": ["lerobot_v2"]}, "unknown format 'lerobot_v2'; there are lerobot_v21"),
        ({"default": ["lerobot_v21"] * 2}, "listed twice"),
        ({"default": {"lerobot_v21": {"pad": True}}}, "no option pad; it is for aloha"),
        ({"default": {"lerobot_v21": {"delta_dimensions": 0}}}, "need action_horizon"),
    ],
)
def test_wrong_settings_name_their_cause(tmp_path, exports, message):
    with pytest.raises(SettingsError, match=message):
        _parsed(tmp_path, exports)


def test_openvlas_mask_is_what_its_training_uses():
    def unscaled(width, names=(), grippers=None):
        mask = openvla_mask(Column("float32", (width,), names), grippers)
        return [at for at in range(width) if not mask[at]]

    assert (unscaled(7), unscaled(10), unscaled(14, ("gripper",) * 14)) == ([6], [9], [])
    assert (unscaled(3, ("x", "Gripper.pos", "z")), unscaled(3)) == ([1], [])
    assert (unscaled(7, grippers=()), unscaled(14, grippers=(6, -1))) == ([], [6, 13])
    with pytest.raises(SettingsError, match="names 7, but the action has 7 values"):
        unscaled(7, grippers=(7,))
