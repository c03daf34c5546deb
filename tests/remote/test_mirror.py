import json
import random
import shutil
import threading

import dagster as dg
import pytest

import robomill
from robomill.core.address import Address
from robomill.core.errors import GateClosed, StoreError
from robomill.store.buckets.mirror import Mirror
from tests.kit.lerobot import write_lerobot
from tests.kit.oracle import assert_sound, snapshot
from tests.kit.running import (
    COMMAND,
    background,
    command,
    dagster_ui,
    materialize,
    materialized,
    wait_for,
    write_settings,
)
from tests.kit.storage import all_bytes, assert_no_credential, refusal

WRITES = ("PUT", "POST", "COPY", "DELETE")
FILES = {"merged/a": b"one", "training/a": b"one", "merged/b": b"two", "empty": b""}


@pytest.fixture
def put(store, tmp_path):
    def run(version, files=FILES, require_unchanged=lambda: None, url=store.url):
        folder = tmp_path / version
        shutil.rmtree(folder, ignore_errors=True)
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data)
        store.taken()
        return Mirror(Address.parse(f"{url}/out")).put(folder, version, require_unchanged)

    return run


def latest(store, folder):
    """Download the mirror as its reader would."""
    pointer = json.loads(store.get("out/latest.json"))
    shutil.rmtree(folder / "down", ignore_errors=True)
    return store.download(f"out/{pointer['path']}", folder / "down")


def test_each_content_is_sent_once_and_the_pointer_last(store, put, tmp_path):
    store.put("out/notes.txt", b"mine")
    first = put("a1")
    assert (first.uploaded_files, first.uploaded_bytes, first.copied_files) == (3, 6, 1)
    assert store.taken(*WRITES)[-2:] == ["out/versions/a1.json", "out/latest.json"]
    assert put("a1").up_to_date
    assert store.taken(*WRITES, "HEAD") == []
    changed = FILES | {"merged/b": b"TWO", "moved": b"two"}
    assert put("b2", changed).uploaded_bytes == 3
    assert snapshot(latest(store, tmp_path)) == changed
    assert not put("a1").up_to_date
    assert store.taken(*WRITES) == ["out/latest.json"]
    assert snapshot(latest(store, tmp_path)) == FILES
    assert store.get("out/notes.txt") == b"mine"


def test_a_large_file_goes_in_parts_and_a_store_need_not_copy(store, put, tmp_path):
    files = dict.fromkeys("ab", random.Random(0).randbytes(9 * 2**20))
    store.fault = lambda call, _: refusal(400, "NotImplemented") if call.verb == "COPY" else None
    assert put("a1", files).uploaded_files == 2
    assert store.taken("POST")
    store.remove("out/versions/a1.json")
    assert put("a1", files).uploaded_files == 0
    assert snapshot(latest(store, tmp_path)) == files


def test_a_failed_upload_leaves_the_pointer_and_the_next_sends_the_rest(store, put, tmp_path):
    put("a1")
    files = {"a": b"first", "b": b"second", "c": b"third"}
    store.fault = lambda call, _: refusal() if call.key.endswith("b2/c") else None
    with pytest.raises(StoreError, match="b2/c is refused"):
        put("b2", files)
    assert snapshot(latest(store, tmp_path)) == FILES
    store.fault = None
    files["b"] = b"SECOND"  # Built anew, to other bytes of the same size.
    put("b2", files)
    assert sorted(store.taken("PUT")[:-2]) == ["out/versions/b2/b", "out/versions/b2/c"]
    assert snapshot(latest(store, tmp_path)) == files


def test_what_the_bucket_lost_is_sent_again_and_what_was_changed_is_not_copied(
    store, put, tmp_path
):
    put("a1")
    store.remove("out/versions/a1/merged/b")
    assert put("a1").uploaded_files == 1
    store.put("out/versions/a1/merged/b", b"owt")
    put("b2")
    assert snapshot(latest(store, tmp_path)) == FILES


@pytest.mark.parametrize("key", ["out/latest.json", "out/versions/a1/merged/b"])
def test_what_someone_else_wrote_is_not_replaced(key, store, put):
    store.put(key, b"{}")
    with pytest.raises(StoreError, match="did not write"):
        put("a1")
    assert (store.keys(), store.get(key)) == ([key], b"{}")


def test_no_pointer_names_a_version_that_changed_or_did_not_arrive(store, put):
    def changed():
        raise GateClosed("edited")

    with pytest.raises(GateClosed):
        put("a1", require_unchanged=changed)
    with pytest.raises(StoreError, match="missing or cut short"):
        put("a1", require_unchanged=lambda: store.remove("out/versions/a1/merged/b"))
    assert not store.keys("out/latest.json")
    with pytest.raises(StoreError, match="s3://absent does not exist"):
        put("a1", url="s3://absent")


@pytest.mark.slow
def test_the_asset_is_behind_the_gate_and_no_part_of_a_version(store, tmp_path):
    write_lerobot(tmp_path / "in", (20, 21))
    version = materialized(write_settings(tmp_path, {"a": "in"})).assets["manifest"]["version"]
    settings = write_settings(tmp_path, {"a": "in"}, mirror=f"{store.url}/out")
    assert materialized(settings).assets["mirror"]["version"] == version
    downloaded = latest(store, tmp_path)
    assert snapshot(downloaded) == snapshot(tmp_path / "build/versions" / version)
    windows = robomill.WindowDataset(downloaded / "training/train/default")
    assert windows[0]["action"].shape == (16, 3)
    assert materialized(settings).assets["mirror"]["reused"]
    (tmp_path / "build/versions" / version / "splits.json").write_text("{}")
    assert "splits.json was changed" in materialize(settings, "mirror").failures
    materialized(settings)
    store.taken()
    assert "mirror" not in materialized(tmp_path / "build/manifest.json").assets
    (tmp_path / "in/meta/info.json").write_text("{")
    assert not materialize(settings, "mirror").success
    assert not materialize(settings).success
    assert store.calls == []


@pytest.mark.slow
def test_over_a_thousand_keys_and_a_kill_in_each_direction(store, tmp_path):
    source = write_lerobot(
        tmp_path / "in", [4] * 1000, version="v2.1", cameras=(), columns=distinct
    )
    keys = store.upload(source, "in")
    assert len(keys) > 1000
    settings = write_settings(
        tmp_path,
        {"a": f"{store.url}/in"},
        mirror=f"{store.url}/out",
        exports={"default": ["lerobot_v21"]},
    )

    def kill_at(verb, count):
        reached, release = threading.Event(), threading.Event()

        def hold(call, _):
            if sum(other.verb == verb for other in store.calls) > count:
                reached.set()
                release.wait(60)
                return refusal()
            return None

        store.fault = hold
        with background([*COMMAND, "run", "-c", settings], tmp_path / "run.log") as process:
            wait_for(lambda: reached.is_set() or process.poll() is not None, "the transfer")
            assert reached.is_set(), (tmp_path / "run.log").read_text()
            process.kill()
            process.wait()
        release.set()
        store.fault = None
        return store.calls

    kill_at("GET", 500)
    store.taken()
    fetched = [call for call in kill_at("PUT", 500) if call.verb == "GET" and call.key in keys]
    assert len(keys) - 500 <= len(fetched) < len(keys) - 480
    arrived = set(store.keys("out/"))
    assert len(arrived) > 480
    assert "out/latest.json" not in arrived
    store.taken()
    done = command("run", "-c", settings)
    assert done.code == 0, done.err
    assert arrived.isdisjoint(store.taken(*WRITES))
    (version,) = (tmp_path / "build/versions").iterdir()
    assert len(snapshot(version)) > 1000
    assert snapshot(latest(store, tmp_path)) == snapshot(version)


def distinct(episode, values):
    values["action"] = (values["action"] * 0 + values["index"][:, None] / 5000).astype("float32")


@pytest.mark.slow
def test_an_upload_under_the_real_sensor_gives_one_run_and_a_sound_mirror(store, tmp_path):
    recording = snapshot(write_lerobot(tmp_path / "new"))
    settings = write_settings(
        tmp_path,
        {"a": f"{store.url}/in/*"},
        mirror=f"{store.url}/out",
        sensor={"interval_seconds": 1, "settle_seconds": 8},
    )
    log = tmp_path / "ui.log"
    with dagster_ui(settings, log):
        wait_for(lambda: "nothing is at s3://" in log.read_text(), "the sensor")
        for name, data in recording.items():
            store.put(f"in/monday/{name}", data)
            store.taken()
            wait_for(lambda: store.calls, "a tick")
            assert not store.taken("GET")
        instance = dg.DagsterInstance.from_config(str(tmp_path / "build/.robomill/dagster"))
        wait_for(lambda: any(run.is_finished for run in instance.get_runs()), "the run")
        idle = log.read_text().count("Nothing changed")
        wait_for(lambda: log.read_text().count("Nothing changed") >= idle + 2, "more ticks")
        assert [run.status.value for run in instance.get_runs()] == ["SUCCESS"]
    assert assert_sound(latest(store, tmp_path) / "merged/default") == [1, 2, 3, 4]
    assert_no_credential(all_bytes(tmp_path))
