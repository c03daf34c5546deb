import contextlib
import errno
import json
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from robomill.store.hub import call_hub
from tests.kit.annotations import add_score
from tests.kit.hub import TOKEN
from tests.kit.lerobot import move_span, write_lerobot
from tests.kit.oracle import assert_sound, read_json, snapshot
from tests.kit.running import command, wait_for, write_settings

POLL = """
import sys, pathlib
from robomill.core.settings import load_settings
from robomill.stages.inputs import Inputs
from robomill.stages.watch import Watch, tick
project, watch = Inputs(load_settings(pathlib.Path(sys.argv[1]))), Watch()
for now, _ in enumerate(sys.stdin):
    watch, reason = tick(project, watch, now)
    print(reason, flush=True)
"""
# The client reads its address on import, so whatever uses it needs a process of its own.
LOCATE = """
import json, sys
from robomill.core.settings import Source
from robomill.store.hub import locate_on_hub as locate
for line in sys.stdin:
    found = locate("a", Source(**json.loads(line)))
    print(found.fault.problem if found.fault else found.recordings[0].name, flush=True)
"""


@contextlib.contextmanager
def asking(script, *arguments):
    with subprocess.Popen(
        [sys.executable, "-c", script, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:

        def ask(**question):
            print(json.dumps(question), file=process.stdin, flush=True)
            return process.stdout.readline().strip()

        yield ask


@pytest.mark.slow
def test_a_source_is_pinned_polled_and_waited_for(tmp_path, hub):
    first = hub.commit("lab/cups", snapshot(write_lerobot(tmp_path / "one", [5, 6])), private=True)
    settings = write_settings(tmp_path, {"cups": {"hub": "lab/cups"}}, sensor={"settle_seconds": 0})
    hub.limited = ["/revision/", "/resolve/"]
    done = command("run", "-c", settings)
    assert (done.code, hub.limited, "waiting 1 s" in done.err) == (0, [], True)
    assert assert_sound(tmp_path / "build/merged/default") == [1, 2]
    assert read_json(tmp_path / "build/report/report.json")["sources"]["cups"]["commit"] == first
    with asking(POLL, settings) as poll:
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


def test_what_cannot_be_fetched_is_explained(hub):
    hub.commit("lab/open", {})
    hub.refusals["lab/full"] = (403, f"Storage limit reached for {TOKEN} at /x?signature=abc")
    with asking(LOCATE) as locate:
        assert "or is private" in locate(hub="lab/nothing")
        assert "no such revision" in locate(hub="lab/open", revision="v9")
        assert '"Storage limit reached for *** at /x?***"' in locate(hub="lab/full")
        hub.shutdown()
        hub.server_close()
        assert "cannot be reached" in locate(hub="lab/open")


def test_a_part_of_a_download_is_not_taken_for_the_whole(tmp_path, hub, monkeypatch):
    files = snapshot(write_lerobot(tmp_path / "a", [5], cameras=()))
    pinned = {"hub": "lab/cups", "revision": hub.commit("lab/cups", files)}
    cache = tmp_path / "hf/hub/datasets--lab--cups"
    with asking(LOCATE) as locate:
        assert locate(**pinned) == "cups"
        hub.refusals["lab/cups"] = (400, "Closed for repairs")
        assert locate(**pinned) == "cups"
        next(cache.glob("snapshots/*/data/*/*")).unlink()
        assert "Closed for repairs" in locate(**pinned)
        shutil.rmtree(cache / "trees")  # As after fetching single files with the client.
        assert "Closed for repairs" in locate(**pinned)
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        with asking(LOCATE) as offline:
            assert offline(**pinned).endswith("may hold only some.")
        hub.refusals.clear()
        assert locate(**pinned) == "cups"
        assert snapshot(cache / "snapshots" / pinned["revision"]) == files


@pytest.mark.slow
def test_a_download_prints_nothing_and_logs_its_waits(tmp_path, hub, capfd):
    hub.commit("lab/cups", snapshot(write_lerobot(tmp_path / "a", [5], cameras=())))
    hub.limited = ["/revision/"]
    to_file = "import logging, sys; logging.basicConfig(filename=sys.argv[1])"
    with asking(to_file + LOCATE, tmp_path / "log") as locate:
        assert locate(hub="lab/cups") == "cups"
    assert capfd.readouterr().err == ""
    assert "WARNING:robomill:The Hub limits" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(
    "error",
    [
        OSError(errno.ENOSPC, "No space left on device"),
        RuntimeError(f"I/O error: No space left on device (os error {errno.ENOSPC})"),
    ],
)
def test_a_full_disk_is_no_finding(error):
    def fail():
        raise error

    with pytest.raises(OSError, match="No space"):
        call_hub("lab/cups", fail)


@pytest.mark.slow
def test_a_hub_that_never_answers_does_not_keep_local_changes_from_a_run(tmp_path, hub):
    write_lerobot(tmp_path / "in/a", [5], cameras=())
    sources = {"slow": {"hub": "lab/slow"}, "quick": {"hub": "lab/quick"}, "local": "in/*"}
    settings = write_settings(tmp_path, sources, sensor={"settle_seconds": 0})
    hub.commit("lab/quick", {})
    hub.stalled = ["lab/slow"]
    with asking("import robomill.stages.watch as w; w.HUB_SECONDS = 0.5" + POLL, settings) as poll:
        assert poll() == "None"
        wait_for(lambda: "no answer for slow" in poll(), "a tick with no change")
        write_lerobot(tmp_path / "in/b", [5], 9, cameras=())
        assert poll() == "None"


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_published_score_names_its_repository_and_goes_when_it_is_dropped(tmp_path, hub):
    add_score(add_score(write_lerobot(tmp_path / "a", [4, 5], cameras=())), "old")
    for drop, names in (([], ["old", "progress"]), (["scores/old"], ["progress"])):
        source = {"a": {"path": "a", "drop": drop}}
        done = command(
            "run", "-c", write_settings(tmp_path, source, publish={"default": "lab/out"})
        )
        assert done.code == 0, done.err
        files = dict(hub.files("lab/out", "v3.0"))
        assert sorted(n for n in files if "scores" in n) == [f"scores/{n}.parquet" for n in names]
    stated = pq.read_schema(pa.BufferReader(files["scores/progress.parquet"])).metadata
    assert json.loads(stated[b"lerobot.scores.dataset"])["repo_id"] == "lab/out"


@pytest.mark.slow
def test_publishing_keeps_the_repos_card_also_if_it_is_edited_meanwhile(tmp_path, hub):
    write_lerobot(tmp_path / "a", [5], cameras=())
    given = {"publish": {"default": "lab/out"}, "sensor": {"settle_seconds": 0}}
    settings = write_settings(tmp_path, {"a": "a"}, **given)
    hub.commit("lab/out", {"README.md": b"---\nlicense: mit\n---\nOur cups.\n"}, private=True)
    edited = {"README.md": b"---\nlicense: mit\n---\nOur cups, and our mugs.\n"}
    hub.during_upload = lambda: hub.commit("lab/out", edited)
    done = command("run", "-c", settings)
    assert (done.code, "changed during the upload" in done.err) == (1, True)
    assert hub.files("lab/out", "main") == edited
    with asking(POLL, settings) as poll:
        assert "A transfer failed" in poll()
        hub.during_upload = lambda: None
        assert command("run", "-c", settings).code == 0
        assert "transfer" not in poll()
    card = hub.files("lab/out", "v3.0")["README.md"].decode()
    assert all(text in card for text in ("license: mit", "and our mugs.", "Licence: mit"))


@pytest.mark.slow
def test_the_sensor_retries_a_download_unless_another_source_fails_a_check(tmp_path, hub):
    hub.commit("lab/cups", snapshot(write_lerobot(tmp_path / "one", [5], cameras=())))
    source = write_lerobot(tmp_path / "a", first_take=5)
    (tmp_path / "edits.yaml").write_text("0123456789abcdef: {drop: true}")
    sources = {"a": "a", "cups": {"hub": "lab/cups", "embodiment": "other"}}
    settings = write_settings(
        tmp_path, sources, edits="edits.yaml", sensor={"settle_seconds": 0, "interval_seconds": 1}
    )
    hub.refusals = {"/revision/": (403, "not now")}
    with asking(POLL, settings) as poll:
        assert command("run", "-c", settings).code != 0
        assert [poll() == "None" for _ in range(6)] == [False] * 3 + [True, False, False]
        move_span(source, 2, file=0)
        assert command("run", "-c", settings).code != 0
        assert all("a run that failed" in poll() for _ in range(20))


@pytest.mark.slow
def test_private_data_is_not_uploaded_to_a_public_repo(tmp_path, hub):
    write_lerobot(tmp_path / "a", [5], cameras=())
    hub.commit("lab/out", {})
    done = command(
        "run", "-c", write_settings(tmp_path, {"a": "a"}, publish={"default": "lab/out"})
    )
    assert (done.code, "is public" in done.err, hub.files("lab/out", "main")) == (2, True, {})
