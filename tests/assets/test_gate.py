import json
import re

import dagster as dg
import pytest

from dagster_robomill.build import build_definitions
from robomill.writers.lerobot.writer import LeRobotWriter
from tests.kit.formats import write_aloha
from tests.kit.lerobot import edit_info, move_span, write_lerobot
from tests.kit.oracle import assert_sound, data_in, read_json
from tests.kit.running import materialize, materialized, write_settings

DOWNSTREAM = [
    "merged/default",
    "splits",
    "norm_stats/default",
    "training/train/default",
    "training/valid/valid/default",
    "videos/valid/default",
    "frames/default",
    "publish/default",
    "manifest",
]
EVERYTHING = {"valid_datasets": {"default": {"fraction": 0.3}}, "frame_cache": {}}
THE_THREE = ("sequential_timestamps", "valid_frame_indices", "action_bounds")


def _outputs(tmp_path):
    return data_in(tmp_path / "build")


def test_sources_and_merged_datasets_carry_the_checks(tmp_path):
    write_lerobot(tmp_path / "a")
    write_aloha(tmp_path / "b/episode_0.hdf5", 9)
    run = materialized(
        write_settings(
            tmp_path, {"a-1": "a", "a_1": {"path": "b", "embodiment": "two-arms", "fps": 50}}
        )
    )
    assets = ("source/a-1", "source/a_1", "merged/default", "merged/two-arms")
    assert all(run.checks[asset, name].passed for asset in assets for name in THE_THREE)
    assert (run.assets["source/a-1"]["frames"], run.assets["source/a-1"]["length_max"]) == (51, 15)
    assert "image/png" in run.assets["source/a-1"]["plots"]
    report = read_json(tmp_path / "build/report/report.json")
    assert (report["format"], report["passed"]) == (1, True)
    assert ("a_1", "sequential_timestamps") in {
        (u["source"], u["check"]) for u in report["not_checked"]
    }
    assert assert_sound(tmp_path / "build/training/train/two-arms") == [9]


@pytest.mark.parametrize(
    ("check", "key", "value"),
    [
        ("sequential_timestamps", "timestamp", 9),
        ("valid_frame_indices", "frame_index", 0),
        ("action_bounds", "action", 1.5),
    ],
)
@pytest.mark.varied
def test_a_failed_check_stops_everything_below_also_alone(tmp_path, check, key, value):
    write_lerobot(
        tmp_path / "a", columns=lambda episode, values: episode == 2 and values[key].put(-1, value)
    )
    # Nothing can reach the Hub here: publishing stands behind the closed gate.
    settings = write_settings(tmp_path, {"a": "a"}, **EVERYTHING, publish={"default": "lab/none"})
    assert "not been checked" in materialize(settings, "merged/default").failures
    run = materialize(settings)
    assert run.failed_checks == {("source/a", check), ("validation_report", "passed")}
    assert "a, episode 2" in run.checks["source/a", check].description
    assert set(run.assets) == {"source/a", "catalog", "validation_report"}
    for asset in DOWNSTREAM:
        assert re.search(
            r"failed their checks.\n.* a, episode 2", materialize(settings, asset).failures
        )
    assert _outputs(tmp_path) == {}


@pytest.mark.slow
def test_a_verdict_holds_only_for_the_sources_and_settings_it_saw(tmp_path):
    source = write_lerobot(tmp_path / "a")
    settings = write_settings(tmp_path, {"a": "a"}, **EVERYTHING)
    materialized(settings)
    before = _outputs(tmp_path)
    local = [asset for asset in DOWNSTREAM if "publish" not in asset]
    assert all(set(materialized(settings, asset).assets) == {asset} for asset in local)
    write_settings(tmp_path, {"a": {"path": "a", "action_range": [0, 1]}}, **EVERYTHING)
    assert "changed after" in materialize(settings, "merged/default").failures
    write_settings(tmp_path, {"a": "a"}, **EVERYTHING)
    move_span(source, 2, file=0)
    assert all("changed after" in materialize(settings, asset).failures for asset in local)
    assert not materialize(settings).success
    assert _outputs(tmp_path) == before


@pytest.mark.slow
def test_an_edited_output_closes_the_gate_until_it_is_built_again(tmp_path):
    write_lerobot(tmp_path / "a")
    settings = write_settings(tmp_path, {"a": "a"})
    materialized(settings)
    next(tmp_path.glob("build/merged/default/videos/*/*/*")).write_bytes(b"overwritten")
    assert "was edited" in materialize(settings, "training/train/default").failures
    materialized(settings)
    assert_sound(tmp_path / "build/training/train/default")


def test_a_source_that_changes_during_the_merge_is_noticed(tmp_path, monkeypatch):
    source, real = write_lerobot(tmp_path / "a"), LeRobotWriter.verify

    def build_then_edit(*arguments):
        findings = real(*arguments)
        edit_info(source, lambda info: info.update(robot_type="other"))
        return findings

    monkeypatch.setattr(LeRobotWriter, "verify", build_then_edit)
    assert "changed while" in materialize(write_settings(tmp_path, {"a": "a"})).failures
    assert _outputs(tmp_path) == {}


def test_a_source_that_cannot_be_read_passes_no_check(tmp_path):
    (tmp_path / "a.hdf5").write_text("no recording")
    run = materialize(write_settings(tmp_path, {"a": "a.hdf5"}))
    assert {("source/a", name) for name in THE_THREE} < run.failed_checks
    assert json.loads((tmp_path / "build/report/report.json").read_text())["not_checked"]


def test_the_definitions_load_with_their_automation(tmp_path):
    schedule = {"cron": "0 2 * * *", "timezone": "Europe/Berlin"}
    definitions = build_definitions(
        write_settings(
            tmp_path, {"a": "a"}, **EVERYTHING, schedule=schedule, publish={"default": "lab/x"}
        )
    )
    dg.Definitions.validate_loadable(definitions)
    keys = {key.to_user_string() for key in definitions.resolve_all_asset_keys()}
    assert keys == {"source/a", "catalog", "validation_report", *DOWNSTREAM}
    scheduled = definitions.resolve_schedule_def("on_schedule")
    assert (scheduled.cron_schedule, scheduled.execution_timezone) == tuple(schedule.values())
