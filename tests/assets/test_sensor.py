import shutil
import time
import urllib.request

import dagster as dg
import pytest

from assets.build import build_definitions
from pipeline.settings import load_settings
from pipeline.stages.project import Project
from pipeline.stages.watch import Watch, tick
from tests.kit.lerobot import move_span, write_lerobot
from tests.kit.oracle import assert_sound, read_json, snapshot
from tests.kit.running import COMMAND, background, free_port, materialized, wait_for, write_settings


def test_each_change_starts_one_run_once_it_has_settled(tmp_path):
    write_lerobot(tmp_path / "in/a", [5], cameras=())
    settings = write_settings(tmp_path, {"a": "in/*"})
    materialized(settings)
    watch, now = Watch(), 0

    def starts(ticks=5):
        nonlocal watch, now
        reasons = []
        for _ in range(ticks):
            now += 20
            watch, reason = tick(Project(load_settings(settings)), watch, now)
            reasons.append(reason)
        return [number for number, reason in enumerate(reasons) if reason is None]

    assert starts() == []
    added = write_lerobot(tmp_path / "in/b", [5], 9, cameras=())
    assert starts(2) == []
    (added / "notes.txt").write_text("still writing")
    assert starts() == [2]
    materialized(settings)
    shutil.rmtree(added)
    assert starts() == [2]
    write_settings(tmp_path, {"a": "in/*"}, seed=3)
    assert starts() == [2]


def test_settings_that_change_the_graph_ask_for_a_reload(tmp_path):
    sensor = build_definitions(write_settings(tmp_path, {"a": "a"})).resolve_sensor_def(
        "sources_changed"
    )
    write_settings(tmp_path, {"a": "a", "b": "b"})
    assert "Reload" in sensor(dg.build_sensor_context()).skip_message


@pytest.mark.slow
def test_the_real_daemon_runs_once_for_a_slow_copy_and_once_for_a_broken_one(tmp_path):
    good, broken = (
        write_lerobot(tmp_path / "good"),
        write_lerobot(tmp_path / "broken", first_take=9),
    )
    move_span(broken, 2, file=0)
    (tmp_path / "in").mkdir()
    settings = write_settings(
        tmp_path, {"a": "in/*"}, sensor={"interval_seconds": 1, "settle_seconds": 8}
    )
    output, port = tmp_path / "build", free_port()
    with background([*COMMAND, "ui", "-c", settings, "-p", port], tmp_path / "ui.log"):
        wait_for(lambda: "Checking for new runs" in (tmp_path / "ui.log").read_text(), "the daemon")
        instance = dg.DagsterInstance.from_config(str(output / ".robomill/dagster"))

        def finished(count):
            wait_for(lambda: sum(run.is_finished for run in instance.get_runs()) >= count, "a run")
            idle = (tmp_path / "ui.log").read_text().count("Nothing changed")
            wait_for(
                lambda: (tmp_path / "ui.log").read_text().count("Nothing changed") >= idle + 2,
                "more ticks",
            )
            return [run.status.value for run in instance.get_runs()]

        for name, data in snapshot(good).items():
            (tmp_path / "in/a" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in/a" / name).write_bytes(data)
            time.sleep(1.5)
        assert finished(1) == ["SUCCESS"]
        assert assert_sound(output / "merged/default") == [1, 2, 3, 4]
        training = snapshot(output / "training")
        broken.rename(tmp_path / "in/b")
        assert finished(2) == ["FAILURE", "SUCCESS"]
        assert read_json(output / "report/report.json")["findings"][0]["code"] == "video-overlap"
        assert snapshot(output / "training") == training
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(f"http://127.0.0.1:{port}/server_info").status == 200
