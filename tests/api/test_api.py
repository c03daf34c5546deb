import re
import subprocess
import sys
from pathlib import Path

import dagster as dg
import pytest

import robomill
from tests.kit.lerobot import write_lerobot
from tests.kit.oracle import assert_sound
from tests.kit.running import write_settings

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text()


def _spoil(episode, values):
    if episode == 1:
        values["action"][2] = 9


def test_the_import_loads_no_dagster_and_every_name_is_documented():
    code = "import robomill, sys; sys.exit('dagster' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert [name for name in robomill.__all__ if f"`{name}" not in PAGE] == []


@pytest.mark.slow
def test_functions_return_values_raise_our_errors_and_print_nothing(tmp_path, capfd):
    source = write_lerobot(tmp_path / "a", columns=_spoil)
    capfd.readouterr()
    report = robomill.check(str(source))
    assert not report.passed
    assert [(f.code, f.severity, f.episode) for f in report.findings if f.severity == "error"] == [
        ("action-out-of-range", "error", 1)
    ]
    assert robomill.check(source, action_range=(-9, 9)).passed
    with pytest.raises(robomill.CheckFailed, match="action-out-of-range") as failure:
        robomill.merge([source], tmp_path / "out")
    assert (failure.value.report.passed, (tmp_path / "out").exists()) == (False, False)
    merged = robomill.merge(source, tmp_path / "out", on_invalid="quarantine")
    assert (merged.episodes, merged.frames, assert_sound(merged.path)) == (3, 36, [1, 3, 4])

    with pytest.raises(robomill.CheckFailed):
        robomill.run(write_settings(tmp_path, {"a": "a"}))
    settings = write_settings(tmp_path, {"a": "a"}, on_invalid="quarantine", frame_cache={})
    first, second = robomill.run(settings), robomill.run(str(settings))
    assert (first.changed, second.changed, second.version) == (True, False, first.version)
    assert (first.output / "versions" / first.version / "training/train/default").is_dir()
    rows = robomill.episodes(settings_file=settings, where="status <> 'kept'")
    assert [row.episode for row in rows] == [1]
    for wrong in (
        lambda: robomill.check(tmp_path / "nothing"),
        lambda: robomill.check(source, colour="red"),
        lambda: robomill.run(write_settings(tmp_path, {"a": "nothing"})),
    ):
        with pytest.raises(robomill.SettingsError):
            wrong()
    assert capfd.readouterr() == ("", "")


def test_the_documented_dagster_project_runs_with_its_own_check(tmp_path, monkeypatch):
    write_lerobot(tmp_path / "a", [5] * 4, cameras=())
    write_settings(tmp_path, {"a": {"path": "a", "embodiment": "arm"}})
    monkeypatch.chdir(tmp_path)
    (example,) = (code for code in re.findall(r"```python\n(.*?)```", PAGE, re.S) if "dg." in code)
    (tmp_path / "definitions.py").write_text(example)
    names = {"__file__": str(tmp_path / "definitions.py")}
    exec(compile(example, names["__file__"], "exec"), names)
    dg.Definitions.validate_loadable(names["defs"])
    job = names["defs"].resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(raise_on_error=False)
    (theirs,) = (c for c in result.get_asset_check_evaluations() if c.check_name == "enough_demos")
    made = {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}
    assert (theirs.passed, "training/train/arm" in made, "policy" in made) == (False, True, False)
