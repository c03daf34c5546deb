import itertools
import json
import os
import random
import shutil
import sys
import threading

import pytest
from werkzeug.wrappers import Response

from robomill.core.errors import SettingsError, StoreError
from robomill.stages.opening import open_inputs
from robomill.stages.project import open_project
from robomill.stages.tidy import prune_cache
from robomill.stages.watch import Watch, tick
from tests.kit.formats import write_aloha
from tests.kit.lerobot import write_lerobot
from tests.kit.oracle import assert_sound, read_json, snapshot
from tests.kit.running import command, free_port, materialize, materialized, write_settings
from tests.kit.storage import KEY_ID, SECRET, all_bytes, assert_no_credential, cut_off, refusal

LARGE = random.Random(0).randbytes(5_000_000)


@pytest.fixture
def fetch(store, tmp_path):
    """Bring the copy of a source up to date, and return what it holds."""

    def run(pattern="in", url=store.url):
        inputs = open_inputs(write_settings(tmp_path, {"a": f"{url}/{pattern}"}))
        run.files = inputs.locate("a", refresh=True)
        return snapshot(run.copy)

    run.copy = tmp_path / "build/.robomill/remote/a/files" / store.bucket
    return run


def test_only_what_is_new_or_changed_is_fetched(store, fetch):
    held = {"in/1.hdf5": b"one", "in/2.hdf5": b"two", "in/old/3.hdf5": b"three", "in/e": b""}
    for key, data in {**held, "inner/4.hdf5": b"no", "in/.DS_Store": b"no"}.items():
        store.put(key, data)
    assert fetch() == held
    store.taken()
    assert (fetch(), store.taken("GET")) == (held, [])
    store.put("in/2.hdf5", b"TWO")  # Of one size, and maybe of one second.
    store.put("in/5.hdf5", b"five")
    store.remove("in/old/3.hdf5")
    store.put("in/old", b"now a file")
    (fetch.copy / "in/1.hdf5").write_bytes(b"ONE")
    del held["in/old/3.hdf5"]
    held |= {"in/2.hdf5": b"TWO", "in/5.hdf5": b"five", "in/old": b"now a file"}
    assert fetch() == held
    assert sorted(store.taken("GET")) == ["in/1.hdf5", "in/2.hdf5", "in/5.hdf5", "in/old"]


def test_keys_as_people_and_consoles_write_them(store, fetch):
    held = {
        f"in/{n}.hdf5": n.encode() for n in ("a b", "a+b", "é/100%", "%2e%2e/x", "[1]#?", "a\\b")
    }
    for key, data in {**held, "in/": b"", "in/é/": b""}.items():
        store.put(key, data)
    assert fetch() == held
    assert len(fetch.files.recordings) == len(held)
    assert list(fetch("in/a b.hdf5")) == ["in/a b.hdf5"]


def test_a_glob_takes_companions_along_and_names_other_data_beside(store, fetch):
    own = ["in/run.h5", "in/run.json"]
    for key in [*own, "in/run_front.mp4", "in/other.hdf5"]:
        store.put(key, b'{"env_info": 1}')
    assert sorted(fetch("in/*.h5")) == own
    assert [(f.code, f.file) for f in fetch.files.findings] == [("data-unread", "run_front.mp4")]
    assert sorted(fetch("in/run.h5")) == own
    with pytest.raises(SettingsError, match=r"nothing is at s3://.*/in/\*\.mcap"):
        fetch("in/*.mcap")


@pytest.mark.parametrize("key", ["in/../../../../../../../out.hdf5", "in//x.hdf5", "in/a.hdf5/b"])
def test_a_key_that_is_no_path_is_named_and_written_nowhere(key, store, fetch, tmp_path):
    store.put("in/a.hdf5", b"sound")
    store.put(key, b"odd")
    with pytest.raises(StoreError, match=r"in/.*Rename"):
        fetch()
    assert b"odd" not in all_bytes(tmp_path)


def test_files_are_fetched_side_by_side(store, fetch):
    for number in range(4):
        store.put(f"in/{number}.hdf5", b"x")
    together = threading.Barrier(4, timeout=20)
    store.fault = lambda call, answer: (together.wait(), None)[1] if call.verb == "GET" else None
    assert len(fetch()) == 4
    assert not together.broken


def test_a_listing_that_is_cut_off_is_asked_for_again(store, fetch):
    def cutting(call, answer):
        return cut_off(answer(), 100) if call.verb == "LIST" and next(cuts) else None

    store.put("in/a.hdf5", b"a")
    cuts, store.fault = itertools.cycle([True] * 4 + [False]), cutting
    assert fetch() == {"in/a.hdf5": b"a"}
    cuts = itertools.repeat(True)
    with pytest.raises(StoreError, match=r"connection to .*/in failed"):
        fetch()


def dropping(call, answer):
    if call.verb == "GET" and call.key == "in/large.hdf5":
        return cut_off(answer(), 0 if call.range else 3_000_000)
    return None


def test_a_dropped_connection_fails_and_the_next_run_goes_on_from_there(store, fetch):
    store.put("in/large.hdf5", LARGE)
    store.put("in/small.hdf5", b"small")
    store.fault = dropping
    with pytest.raises(StoreError, match=r"connection to .*large.hdf5 failed"):
        fetch()
    assert not (fetch.copy / "in/large.hdf5").exists()
    store.fault, store.calls = None, []
    assert fetch() == {"in/large.hdf5": LARGE, "in/small.hdf5": b"small"}
    (call,) = (call for call in store.calls if call.verb == "GET")
    assert int(call.range.removeprefix("bytes=").rstrip("-")) > 1_000_000


def test_half_of_an_object_is_not_joined_to_its_successor(store, fetch):
    store.put("in/large.hdf5", LARGE)
    store.fault = dropping
    with pytest.raises(StoreError):
        fetch()
    store.fault = lambda call, _: store.put(call.key, LARGE[::-1]) if call.verb == "GET" else None
    with pytest.raises(StoreError, match="changed while it was fetched"):
        fetch()
    assert fetch() == {"in/large.hdf5": LARGE[::-1]}


def test_an_answer_of_another_size_is_not_taken(store, fetch):
    store.put("in/a.hdf5", b"0123456789")
    store.fault = lambda call, answer: (
        Response(b"01234", headers=answer().headers) if call.verb == "GET" else None
    )
    with pytest.raises(StoreError):
        fetch()
    store.fault = None
    assert fetch() == {"in/a.hdf5": b"0123456789"}


@pytest.mark.parametrize(
    ("verb", "status", "code", "message"),
    [
        ("LIST", 403, "SignatureDoesNotMatch", r"refused \(SignatureDoesNotMatch\).*AWS_PROFILE"),
        ("GET", 403, "AccessDenied", r"Access to .*a.hdf5 is refused \(AccessDenied\)"),
        ("GET", 400, "ExpiredToken", r"refused \(ExpiredToken\)"),
        ("GET", 404, "NoSuchKey", "a.hdf5 is not there"),
        ("LIST", 301, "PermanentRedirect", "another region"),
        ("LIST", 503, "SlowDown", r"answered 503 .*SlowDown"),
    ],
)
@pytest.mark.varied
def test_a_refusal_names_its_cause_and_no_credential(verb, status, code, message, store, fetch):
    store.put("in/a.hdf5", b"x")
    store.fault = lambda call, _: refusal(status, code) if call.verb == verb else None
    with pytest.raises(StoreError, match=message) as refused:
        fetch()
    assert KEY_ID not in str(refused.value)
    assert refused.value.__context__ is None


def test_a_missing_bucket_server_profile_or_extra_is_named(fetch, monkeypatch):
    with pytest.raises(StoreError, match="s3://absent does not exist"):
        fetch(url="s3://absent")
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(StoreError, match="connection refused"):
        fetch()
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    with pytest.raises(StoreError, match="ProfileNotFound"):
        fetch()
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(SettingsError, match=r"\[storage\]"):
        fetch()


def test_a_profile_gives_credentials_and_endpoint(store, fetch, tmp_path, monkeypatch):
    store.put("in/a.hdf5", b"x")
    (tmp_path / "config").write_text(
        f"[profile lab]\nendpoint_url = {store.endpoint}\n"
        f"aws_access_key_id = {KEY_ID}\naws_secret_access_key = {SECRET}\n"
    )
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN", "ENDPOINT_URL"):
        monkeypatch.delenv(f"AWS_{name}")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "lab")
    # Were the profile's endpoint missed, the client would come here and not leave the machine.
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    assert fetch() == {"in/a.hdf5": b"x"}


def test_a_public_bucket_needs_no_credentials(store, fetch, monkeypatch):
    store.client.put_object(Bucket=store.bucket, Key="in/a.hdf5", Body=b"x", ACL="public-read")
    for name in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN"):
        monkeypatch.delenv(f"AWS_{name}")
    assert fetch() == {"in/a.hdf5": b"x"}


def test_a_gs_address_is_read_through_the_xml_api_that_s3_shares(store, fetch, monkeypatch):
    store.client.put_object(Bucket=store.bucket, Key="in/a.hdf5", Body=b"x", ACL="public-read")
    account = dict.fromkeys(("client_email", "private_key", "private_key_id"), "")
    account |= {"gcs_base_url": store.endpoint, "disable_oauth": True}
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account))
    monkeypatch.setenv("GOOGLE_SKIP_SIGNATURE", "true")
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    assert fetch("in/*", url=f"gs://{store.bucket}") == {"in/a.hdf5": b"x"}


def test_a_copy_goes_with_its_source(store, fetch, tmp_path):
    store.put("in/a.hdf5", b"x")
    fetch()
    prune_cache(open_project(tmp_path / "robomill.yaml"))
    assert fetch.copy.exists()
    prune_cache(open_project(write_settings(tmp_path, {"a": "local"})))
    assert not fetch.copy.exists()


@pytest.mark.slow
def test_a_bucket_gives_the_version_that_a_folder_does_and_a_failure_no_quarantine(store, tmp_path):
    for take, name in ((1, "a"), (11, "b")):
        store.upload(write_lerobot(tmp_path / "in" / name, (6, 7), take), f"in/{name}")
    local = materialized(write_settings(tmp_path, {"a": "in/*"}, on_invalid="quarantine"))
    shutil.rmtree(tmp_path / "build")
    settings = write_settings(tmp_path, {"a": f"{store.url}/in/*"}, on_invalid="quarantine")
    store.fault = lambda call, _: refusal() if call.key.startswith("in/b/videos") else None
    failed = command("run", "-c", settings)
    assert (failed.code, failed.out, "is refused" in failed.err) == (1, "", True)
    assert not materialize(settings, "validation_report").success
    store.fault = None
    version = materialized(settings).assets["manifest"]["version"]
    assert version == local.assets["manifest"]["version"]
    assert assert_sound(tmp_path / "build/merged/default") == [1, 2, 11, 12]
    assert read_json(tmp_path / "build/report/report.json")["quarantined"] == []
    assert_no_credential(failed.err.encode() + all_bytes(tmp_path))
    shutil.rmtree(tmp_path / "build/.robomill/remote")
    again = materialized(tmp_path / "build/versions" / version / "manifest.json")
    assert again.assets["manifest"]["version"] == version


@pytest.mark.slow
def test_the_sensor_only_lists_and_an_outage_is_no_change(store, tmp_path, monkeypatch):
    def upload(take):
        write_aloha(tmp_path / "new.hdf5", take)
        store.put(f"in/episode_{take}.hdf5", (tmp_path / "new.hdf5").read_bytes())

    def reasons():
        nonlocal watch, now
        store.taken()
        found = []
        for _ in range(3):
            now += 40
            watch, reason = tick(open_inputs(settings), watch, now)
            found.append(reason)
        assert not store.taken("GET")
        return found

    upload(1)
    settings = write_settings(tmp_path, {"a": {"path": f"{store.url}/in", "fps": 50}})
    watch, now = Watch(), 0
    assert reasons().count(None) == 1
    materialized(settings)
    watch = Watch()
    assert "The output is up to date." in reasons()
    store.fault = lambda call, _: refusal()
    assert all("Nothing changed. Access to" in reason for reason in reasons())
    store.fault = None
    with monkeypatch.context() as patch:
        patch.setattr("robomill.stages.watch.BUCKET_SECONDS", 0)
        assert "Nothing changed" in tick(open_inputs(settings), watch, now)[1]
    upload(2)
    assert reasons().count(None) == 1
    assert os.listdir(next(tmp_path.glob("build/.robomill/remote/a/files/*/in"))) == [
        "episode_1.hdf5"
    ]
