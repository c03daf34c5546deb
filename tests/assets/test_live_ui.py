"""Runs launched in a browser from `robomill ui`, while the settings change under it."""

import json
import re
import urllib.request

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.kit.lerobot import FRONT, write_lerobot
from tests.kit.oracle import read_json, takes_of
from tests.kit.running import command, dagster_ui, wait_for, write_settings

STATUS = "{ assetNodes { assetKey { path } staleStatus } }"


def _stale(address):
    query = json.dumps({"query": STATUS}).encode()
    request = urllib.request.Request(
        f"{address}/graphql", query, {"Content-Type": "application/json"}
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    nodes = json.load(direct.open(request))["data"]["assetNodes"]
    return {"/".join(n["assetKey"]["path"]) for n in nodes if n["staleStatus"] != "FRESH"}


@pytest.mark.slow
def test_a_changed_setting_applies_and_a_new_source_asks_for_a_reload(tmp_path, page):
    write_lerobot(tmp_path / "a", cameras=[FRONT])
    write_lerobot(tmp_path / "b", [8], 9, cameras=[FRONT])
    given = {
        "sensor": {"enabled": False, "interval_seconds": 3},
        "valid_datasets": {"default": {"tasks": ["place"]}},
    }
    settings, output = write_settings(tmp_path, {"a": "a"}, **given), tmp_path / "build"
    assert command("run", "-c", settings).code == 0
    page.set_default_timeout(120_000)
    page.route(re.compile("^https:"), lambda route: route.abort())
    instance = dg.DagsterInstance.from_config(str(output / ".robomill/dagster"))

    def materialize_all():
        before = instance.get_runs_count()
        page.goto(f"{address}/asset-groups")
        page.get_by_role("button", name="Materialize all").click()
        wait_for(lambda: instance.get_runs_count() > before, "the launch")
        wait_for(lambda: instance.get_runs()[0].is_finished, "the run")
        return instance.get_runs()[0]

    with dagster_ui(settings, tmp_path / "ui.log") as address:
        assert _stale(address) == set()
        given["windows"] = {"horizon": 9}
        write_settings(tmp_path, {"a": "a"}, **given)
        stale = wait_for(lambda: _stale(address), "the reload")
        assert ("training/train/default" in stale, "merged/default" in stale) == (True, False)
        assert materialize_all().is_success
        assert read_json(output / "training/train/default/meta/training.json")["horizon"] == 9
        assert _stale(address) == set()

        page.goto(f"{address}/assets/videos/valid/default")
        video = page.locator("a[href$='.mp4']").first.get_attribute("href")
        assert page.request.get(video).headers["content-type"] == "video/mp4"
        page.goto(f"{address}/assets/validation_report")
        with page.expect_popup() as opened:
            page.locator("a[href$='report/index.html']").first.click()
        expect(opened.value.locator("h1")).to_have_text("Passed")

        write_settings(tmp_path, {"a": "a", "b": "b"}, **given)
        refused = materialize_all()
        assert (refused.is_failure, takes_of(output / "merged/default")) == (True, [1, 2, 3, 4])
        page.goto(f"{address}/runs/{refused.run_id}")
        page.get_by_text("Reload the definitions").first.wait_for()
        page.goto(f"{address}/asset-groups")
        page.get_by_role("button", name="Reload definitions").click()
        wait_for(lambda: "source/b" in _stale(address), "the new asset")
        assert materialize_all().is_success
        assert takes_of(output / "merged/default") == [1, 2, 3, 4, 9]
