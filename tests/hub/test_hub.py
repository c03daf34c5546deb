import subprocess
import sys

import pytest

from tests.kit.hub import TOKEN, Hub
from tests.kit.lerobot import move_span, write_lerobot
from tests.kit.oracle import assert_sound, read_json, snapshot
from tests.kit.running import command, write_settings

POLL = """
import sys, pathlib
from pipeline.settings import load_settings
from pipeline.stages.project import Project
from pipeline.stages.watch import Watch, tick
project, watch = Project(load_settings(pathlib.Path(sys.argv[1]))), Watch()
for now, _ in enumerate(sys.stdin):
    watch, reason = tick(project, watch, now)
    print(reason, flush=True)
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = Hub()
    environment = {
        "HF_ENDPOINT": server.url,
        "HF_HOME": tmp_path / "hf",
        "HF_TOKEN": TOKEN,
        "HF_HUB_DISABLE_XET": 1,
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    yield server
    server.shutdown()
    server.server_close()


def test_a_source_is_pinned_polled_and_waited_for(tmp_path, hub):
    first = hub.commit("lab/cups", snapshot(write_lerobot(tmp_path / "one", [5, 6])), private=True)
    settings = write_settings(tmp_path, {"cups": {"hub": "lab/cups"}}, sensor={"settle_seconds": 0})
    hub.limited = ["/revision/", "/resolve/"]
    done = command("run", "-c", settings)
    assert (done.code, hub.limited, "waiting 1 s" in done.err) == (0, [], True)
    assert assert_sound(tmp_path / "build/merged/default") == [1, 2]
    assert read_json(tmp_path / "build/report/report.json")["sources"]["cups"]["commit"] == first
    with subprocess.Popen(
        [sys.executable, "-c", POLL, settings],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as sensor:

        def poll():
            print(file=sensor.stdin, flush=True)
            return sensor.stdout.readline().strip()

        assert poll() == "The output is up to date."
        hub.limited = ["/revision/"]
        assert poll().startswith("Nothing changed.")
        second = hub.commit("lab/cups", snapshot(write_lerobot(tmp_path / "two", [5], 9)))
        assert [poll(), poll()] == ["None", "Nothing changed."]
    assert command("run", "-c", settings).code == 0
    assert assert_sound(tmp_path / "build/merged/default") == [9]
    assert read_json(tmp_path / "build/manifest.json")["sources"]["cups"]["commit"] == second
    written = b"".join(
        path.read_bytes() for path in (tmp_path / "build").rglob("*") if path.is_file()
    )
    assert TOKEN.encode() not in written + (done.out + done.err).encode()


def test_what_cannot_be_fetched_is_explained(tmp_path, hub):
    hub.commit("lab/secret", {}, private=True)
    hub.commit("lab/open", {})
    sources = {
        "a": {"hub": "lab/secret"},
        "b": {"hub": "lab/nothing"},
        "c": {"hub": "lab/open", "revision": "v9"},
    }
    done = command("run", "-c", write_settings(tmp_path, sources), HF_TOKEN="hf_other")
    assert (done.code, done.out.count("or is private"), "no such revision" in done.out) == (
        1,
        2,
        True,
    )
    hub.shutdown()
    hub.server_close()
    done = command("run", "-c", write_settings(tmp_path, {"a": {"hub": "lab/open"}}))
    assert (done.code, "cannot be reached" in done.out) == (1, True)


def test_publishing_is_private_removes_stale_files_and_moves_the_tag_last(tmp_path, hub):
    source = write_lerobot(tmp_path / "a")
    assert command("run", "-c", write_settings(tmp_path, {"a": "a"})).code == 0
    assert hub.log == []
    for limit in (0.001, 200):
        settings = write_settings(
            tmp_path, {"a": "a"}, publish={"default": "lab/out"}, merge={"video_file_mb": limit}
        )
        done = command("run", "-c", settings)
        assert done.code == 0, done.err
        files = dict(hub.files("lab/out", "v3.0"))
        card = files.pop("README.md").decode()
        assert files == snapshot(tmp_path / "build/merged/default")
        assert (hub.log[-1][0], "/tag/" in hub.log[-1][1], hub.repos["lab/out"]["private"]) == (
            "POST",
            True,
            True,
        )
    assert ("| a | LeRobot v3.0 | 4 |" in card, "action_bounds" in card, str(tmp_path) in card) == (
        True,
        True,
        False,
    )
    hub.log.clear()
    move_span(source, 2, file=0)
    assert (command("run", "-c", settings).code, hub.log) == (1, [])


def test_private_data_is_not_uploaded_to_a_public_repo(tmp_path, hub):
    write_lerobot(tmp_path / "a", [5], cameras=())
    hub.commit("lab/out", {})
    done = command(
        "run", "-c", write_settings(tmp_path, {"a": "a"}, publish={"default": "lab/out"})
    )
    assert (done.code, "is public" in done.err, hub.files("lab/out", "main")) == (2, True, {})
