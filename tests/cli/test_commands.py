import json
import subprocess
import sys

import dagster as dg
import h5py
import pytest
import yaml

from tests.kit import formats
from tests.kit.lerobot import FRONT, WRIST, write_lerobot
from tests.kit.oracle import assert_sound, read_json
from tests.kit.running import command, materialized


@pytest.mark.slow
def test_the_demo_quarantines_one_episode_and_keeps_its_history(tmp_path):
    assert command("demo", tmp_path / "a demo").code == 0
    output = tmp_path / "a demo/build"
    report = read_json(output / "report/report.json")
    assert [(item["source"], item["episode"]) for item in report["quarantined"]] == [("tuesday", 2)]
    faults = [item["code"] for item in report["findings"] if item["severity"] != "note"]
    assert faults == ["timestamp-gap"]  # The one that it plants.
    assert "Nothing changed" in command("run", "-c", tmp_path / "a demo/robomill.yaml").out
    with dg.DagsterInstance.from_config(str(output / ".robomill/dagster")) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True]  # No idle run is kept.
        assert instance.get_latest_materialization_event(dg.AssetKey(["merged", "arm"]))
        assert not instance.telemetry_enabled
    version = read_json(output / "manifest.json")["version"]
    named = command("versions", "-c", tmp_path / "a demo/robomill.yaml", "keep", version, "first")
    assert (named.code, "is named first" in named.out) == (0, True)
    assert command("demo", tmp_path).code == 2


def test_help_and_check_import_no_dagster(tmp_path):
    for arguments in (["--help"], ["check", write_lerobot(tmp_path / "a", [5])]):
        done = subprocess.run(
            [sys.executable, "-X", "importtime", "-m", "robomill", *arguments],
            capture_output=True,
            text=True,
            check=True,
        )
        assert " dagster" not in done.stderr


def test_wrong_calls_exit_with_2(tmp_path, cli):
    source = write_lerobot(tmp_path / "a", [5], cameras=())
    calls = [
        ["check", tmp_path / "nothing"],
        ["check", source, "--action-range", 1, 0],
        ["check", source, "--fps", 0],
        ["check", source, "--set", "colour=red"],
        ["merge", source, "-o", tmp_path / "out", "--set", "output=other"],
        ["episodes", source, "-c", tmp_path / "robomill.yaml"],
        ["info"],
        ["info", source, "--filter_key", "nothing"],
        ["run", "-c", tmp_path / "nothing.yaml"],
        ["repair", formats.write_robomimic(tmp_path / "b.hdf5")],
    ]
    assert [cli(*call).code for call in calls] == [2] * len(calls)


def test_info_prints_liberos_report_and_then_fails_on_bounds(tmp_path, cli):
    path = formats.write_robomimic(tmp_path / "a.hdf5", libero=True)
    with h5py.File(path, "r+") as file:
        file["data/demo_2/actions"][:2] = [[-0.5] * 3, [0.75] * 3]
        file["data/demo_10/actions"][0] = 1.25
    done = cli("info", "--dataset", path, "--filter_key", "valid")
    assert done.code == 0
    assert done.out.startswith(
        "NOTE: using filter key valid\n\ntotal transitions: 12\ntotal trajectories: 1\n"
        "traj length mean: 12.0\ntraj length std: 0.0\ntraj length min: 12\ntraj length max: 12\n"
        "action min: -0.5\naction max: 0.75\nlanguage instruction: open the drawer\n\n"
        "==== Filter Keys ====\nno filter keys\n\n==== Env Meta ====\n"
    )
    done = cli("info", path, "--verbose")
    assert (done.code, "[-0.5, 1.25]" in done.err) == (1, True)
    assert "filter_key valid with 1 demos: ['demo_2']" in done.out
    assert done.out.count("observation key agentview_rgb with shape") == 3


def test_info_describes_any_format(tmp_path, cli):
    assert (
        "episode demo_0 with 9 transitions"
        in cli("info", formats.write_robomimic(tmp_path / "a.hdf5")).out
    )
    source = formats.write_rlds(tmp_path / "d", {"train": {1: 4, 2: 8}, "val": {3: 6}})
    figures = json.loads(cli("info", source, "--json").out)
    assert (figures["frames"], figures["length_mean"], figures["splits"]) == (
        18,
        6,
        {"train": 2, "val": 1},
    )
    assert figures["structure"][0]["keys"]["steps/observation/image"]["shape"] == [4, 48, 80, 3]
    assert "key: steps/action with shape (6, 3)" in cli("info", source, "--filter_key", "val").out


@pytest.mark.slow
def test_init_writes_settings_that_run_once_the_rate_is_given(tmp_path, cli):
    write_lerobot(tmp_path / "data/a: #1")
    degrees = {
        "cameras": ["observation.images.top", WRIST],
        "columns": lambda _, v: v.update(action=v["action"] * 90, effort=v["action"]),
    }
    write_lerobot(tmp_path / "data/b", first_take=9, **degrees)
    for number in range(2):
        formats.write_aloha(tmp_path / f"data/c/episode_{number}.hdf5", 20 + number)
    settings = tmp_path / "robomill.yaml"
    assert cli("init", tmp_path, "-o", settings).code == 0
    text = settings.read_text()
    second = yaml.safe_load(text)["sources"]["b"]
    assert (second["rename"], second["drop"], second["rescale_actions"]) == (
        {"observation.images.top": FRONT},
        ["effort"],
        True,
    )
    assert (text.count("TODO"), "a guess" in text) == (1, True)
    settings.write_text(text.replace("fps: ", "fps: 50"))
    assert cli("init", tmp_path / "data", "-o", settings).code == 2
    materialized(settings)
    assert assert_sound(tmp_path / "build/merged/arm") == [1, 2, 3, 4, 9, 10, 11, 12]
    assert assert_sound(tmp_path / "build/merged/c") == [20, 21]
