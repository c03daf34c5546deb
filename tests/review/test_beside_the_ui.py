import contextlib
import re
from urllib.request import urlopen

import psutil
import pytest

from tests.kit.lerobot import write_lerobot
from tests.kit.running import COMMAND, background, free_port, wait_for, write_settings


@pytest.mark.slow
def test_the_ui_starts_the_page_and_takes_it_along_when_killed(tmp_path):
    write_lerobot(tmp_path / "a")
    settings = write_settings(tmp_path, {"a": "a"}, sensor={"enabled": False})
    log = tmp_path / "log"
    with background([*COMMAND, "ui", "-c", settings, "-p", free_port()], log) as ui:
        url = wait_for(lambda: re.search(r"review page is at (\S+)\.", log.read_text()), "it")[1]
        (tmp_path / "build/splits.json").write_text("{}")
        with urlopen(f"{url}/output/splits.json") as answer:
            assert answer.read() == b"{}"
        wait_for(lambda: "dagster" in ui.cmdline(), "Dagster")
        assert ui.environ()["ROBOMILL_REVIEW_URL"] == url
        ui.suspend()
        (review,) = (child for child in ui.children() if "robomill.review" in _arguments(child))
        others = [child for child in ui.children(recursive=True) if child != review]
        for process in (ui, *others):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        wait_for(lambda: _has_ended(review), "the page to end", 20)


def _arguments(process):
    try:
        return process.cmdline()
    except psutil.NoSuchProcess:
        return []


def _has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
