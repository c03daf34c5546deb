import shutil
import time
import urllib.request

import dagster as dg
import pytest

from dagster_robomill.build import build_definitions
from robomill.core.settings import load_settings
from robomill.stages.inputs import Inputs
from robomill.stages.watch import Watch, tick
from tests.kit.lerobot import move_span, write_lerobot
from tests.kit.oracle import assert_sound, read_json, snapshot
from tests.kit.running import (
    dagster_ui,
    materialize,
    materialized,
    wait_for,
    write_settings,
)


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
            watch, reason = tick(Inputs(load_settings(settings)), watch, now)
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


def _ticking(settings):
    """Return a function that ticks once, and gives the reason for starting no run."""
    sensor, cursor = build_definitions(settings).resolve_sensor_def("sources_changed"), None

    def once():
        nonlocal cursor
        context = dg.build_sensor_context(cursor=cursor)
        answer = sensor(context)
        cursor = context.cursor
        return getattr(answer, "skip_message", None)

    return once


def test_the_sensor_compares_with_what_runs_of_others_tried_and_built(tmp_path):
    write_lerobot(tmp_path / "in/a", [5], cameras=())
    settings = write_settings(tmp_path, {"a": "in/*"}, sensor={"settle_seconds": 0})
    once = _ticking(settings)
    assert [once(), once()] == [None, "Nothing changed."]
    materialized(settings)
    # Between two ticks, a recording comes, is built by hand, and goes.
    added = write_lerobot(tmp_path / "in/b", [5], 9, cameras=())
    materialized(settings)
    shutil.rmtree(added)
    assert [once(), once()] == [None, "Nothing changed."]
    write_lerobot(added, [5], 9, cameras=(), columns=lambda _, values: values["action"].put(0, 7))
    assert not materialize(settings).success
    assert "a run that failed" in once()
    shutil.rmtree(added)
    assert once() is None


def test_a_run_that_failed_below_the_report_is_not_repeated_but_a_part_is_completed(tmp_path):
    write_lerobot(tmp_path / "a", [5], cameras=())
    given = {"sensor": {"settle_seconds": 0}, "windows": {"pad_after": 0}}
    settings = write_settings(tmp_path, {"a": "a"}, **given)
    materialized(settings, "validation_report")
    assert not materialize(settings, "splits").success
    assert _ticking(settings)() is None
    assert "long enough for a window" in materialize(settings).failures
    assert "a run that failed" in _ticking(settings)()
    assert "long enough for a window" in (tmp_path / "build/report/index.html").read_text()


def test_a_tick_fails_if_the_sensor_cannot_work_and_waits_for_an_empty_source(tmp_path):
    settings = write_settings(tmp_path, {"a": "a"})
    once = _ticking(settings)
    assert "Waiting for recordings" in once()
    (tmp_path / "edits.yaml").write_text("[")
    with pytest.raises(dg.Failure, match=r"edits\.yaml"):
        once()
    write_settings(tmp_path, {"a": "a", "b": "b"})
    with pytest.raises(dg.Failure, match="Reload"):
        once()
    settings.write_text("sources: [")
    with pytest.raises(dg.Failure, match="Cannot read"):
        once()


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
    output = tmp_path / "build"
    with dagster_ui(settings, tmp_path / "ui.log") as address:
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
        assert direct.open(f"{address}/server_info").status == 200
