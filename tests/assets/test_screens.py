"""What Dagster's UI shows of a failed project, on a laptop's screen."""

import re

import dagster as dg
import pytest
from playwright.sync_api import expect

from tests.kit.lerobot import write_lerobot
from tests.kit.running import command, dagster_ui, wait_for, write_settings

pytestmark = pytest.mark.slow

SOURCE = "kitchen_recordings_of_tuesday"
# Whether every line of the element's text lies inside all that could clip it sideways.
IS_WHOLE = """(element) => {
  const text = document.createRange();
  text.selectNodeContents(element);
  const { left, right } = text.getBoundingClientRect();
  for (let outer = element; outer; outer = outer.parentElement) {
    const box = outer.getBoundingClientRect();
    const clips = getComputedStyle(outer).overflowX !== "visible";
    if (clips && (left < box.left || right > box.right)) return false;
  }
  return element.isConnected && right <= innerWidth;
}"""


@pytest.fixture(scope="module")
def ui(tmp_path_factory):
    folder = tmp_path_factory.mktemp("screens")
    write_lerobot(folder / "a", cameras=(), names=("kRightHandThumbRotation", "y", "z"))
    for limit, code in ((1, 0), (0.01, 1)):
        source = {"path": "a", "action_range": [-limit, limit]}
        settings = write_settings(folder, {SOURCE: source}, sensor={"enabled": False})
        assert command("run", "-c", settings).code == code
    with dagster_ui(settings, folder / "ui.log") as address:
        home = str(folder / "build/.robomill/dagster")
        yield address, dg.DagsterInstance.from_config(home)


@pytest.fixture
def page(page):
    page.set_viewport_size({"width": 1280, "height": 720})
    page.set_default_timeout(120_000)
    page.route(re.compile("^https:"), lambda route: route.abort())
    return page


@pytest.mark.parametrize(
    "place", ["validation_report", "validation_report?view=checks", f"source/{SOURCE}"]
)
def test_a_findings_cause_is_in_sight(ui, page, place):
    page.goto(f"{ui[0]}/assets/{place}")
    cause = page.locator("p").filter(has_text=re.compile(r"outside\s+\[")).first
    assert "outside [-0.01, 0.01]" in " ".join(cause.inner_text().split())
    wait_for(lambda: cause.evaluate(IS_WHOLE), "the whole cause", 30)


def test_the_stats_are_shown_whole(ui, page):
    page.goto(f"{ui[0]}/assets/norm_stats/default")
    page.get_by_role("row").filter(has_text="stats").get_by_text("Show Markdown").click()
    table = page.get_by_role("dialog").locator("table").first
    expect(table.locator("th")).to_contain_text(["q01", "q99", "max"])
    wait_for(lambda: table.evaluate(IS_WHOLE), "the whole table", 30)  # The dialog slides in.


def test_an_asset_launched_alone_gives_the_cause_and_a_link_to_the_report(ui, page):
    address, instance = ui
    before = instance.get_runs_count()
    page.goto(f"{address}/assets/merged/default")
    page.locator("button", has_text="Materialize").first.click()
    wait_for(lambda: instance.get_runs_count() > before, "the launch")
    wait_for(lambda: instance.get_runs()[0].is_failure, "the refusal")
    page.goto(f"{address}/runs/{instance.get_runs()[0].run_id}?logs=type:STEP_FAILURE")
    cause = page.get_by_text(re.compile(rf"\[action-out-of-range\] {SOURCE}")).first
    cause.wait_for()
    expect(cause).to_be_in_viewport()
    with page.expect_popup() as opened:
        page.locator("a[href$='report/index.html']").first.click()
    expect(opened.value.locator("h1")).to_have_text("Failed")
