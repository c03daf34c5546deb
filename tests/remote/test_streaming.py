import itertools
import json
import multiprocessing
import pickle
import threading
import traceback

import numpy as np
import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from werkzeug.serving import make_server, make_ssl_devcert
from werkzeug.wrappers import Response

import robomill
from robomill import MixtureDataset, NotTrainingData, StoreError, WindowDataset, WindowSampler
from robomill.store.buckets import ranges
from robomill.store.buckets.remote_folder import fetchers
from robomill.training.images import of_the_process
from robomill.video import joined
from tests.kit.lerobot import write_lerobot
from tests.kit.running import free_port, materialize, write_settings
from tests.kit.storage import assert_no_credential, cut_off, refusal, serving

TRAIN = "training/train/arm"


@pytest.fixture(scope="module")
def mirrored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("streaming")
    write_lerobot(folder / "a", [20, 9, 25, 18], tasks=["pick", "wipe"], codec="h264_b_frames")
    write_lerobot(folder / "b", [14, 22], 11)
    write_lerobot(folder / "c", [12, 8], 21, names=None)
    sources = {name: {"path": name, "embodiment": "arm"} for name in "ab"}
    sources["c"] = {"path": "c", "embodiment": "other"}
    with serving() as store:
        more = {"valid_datasets": {"arm": {"tasks": "wipe"}}, "mixtures": {"all": {}}}
        more |= {"mirror": f"{store.url}/my lab+ü", "videos": False, "windows": {"horizon": 4}}
        run = materialize(write_settings(folder, sources, **more))
        assert run.success, run.failures
        place = json.loads(store.get("my lab+ü/latest.json"))["path"]
        store.local, store.version = folder / "build" / place, f"my lab+ü/{place}"
        store.remote = f"{store.url}/{store.version}"
        yield store


@pytest.fixture
def store(mirrored, monkeypatch):
    monkeypatch.setattr(ranges, "_PAUSES", [0] * 5)
    mirrored.taken()
    yield mirrored
    settle()
    mirrored.fault = None


def settle():
    """Wait for what is being fetched ahead."""
    fetchers().shutdown()
    fetchers.cache_clear()


def both(store, place=TRAIN, kind=WindowDataset, **options):
    return kind(f"{store.remote}/{place}", **options), kind(store.local / place, **options)


def batches_of(indices, size=8):
    indices = list(indices)
    return [indices[at : at + size] for at in range(0, len(indices), size)]


def assert_same(remote, local, batches):
    for batch in batches:
        np.testing.assert_equal(remote.__getitems__(batch), local.__getitems__(batch))


def is_video(call):
    return call.key.endswith(".mp4")


def test_windows_equal_those_from_disk_and_only_their_bytes_are_fetched(store, monkeypatch):
    monkeypatch.setattr(joined, "_USUAL_HEAD", 100)
    remote, local = both(store, columns=["frame_index"])
    assert (len(remote), remote.cameras) == (len(local), local.cameras)
    assert not [key for key in store.taken("GET") if "/data/" in key or "/videos/" in key]
    assert_same(remote, local, [[30]])
    spans = [call.range.removeprefix("bytes=").split("-") for call in filter(is_video, store.calls)]
    sizes = [file.stat().st_size for file in (store.local / TRAIN).glob("videos/*/*/*")]
    assert 0 < sum(int(last) - int(first) for first, last in spans) < sum(sizes) / 3
    assert sum("/data/" in key for key in store.taken("GET")) == 1
    assert_same(remote, local, [[30]])
    assert store.calls == []
    assert_same(remote, local, batches_of(WindowSampler(remote)))
    assert {call.verb for call in store.calls} == {"GET"}


def test_the_members_of_a_mixture_share_one_client(store, monkeypatch):
    made, session = [], ranges.aws_session
    monkeypatch.setattr(ranges, "aws_session", lambda: made.append(1) or session())
    mixture = MixtureDataset(f"{store.remote}/mixtures/all")
    for own in (mixture, pickle.loads(pickle.dumps(mixture))):
        assert {item["embodiment"] for item in own.__getitems__(range(40))} == {"arm", "other"}
    assert (len(mixture.validation_datasets()), len(made)) == (1, 2)


def test_a_mixture_and_the_validation_groups_equal_those_from_disk(store):
    remote, local = both(store, "mixtures/all", MixtureDataset, rank=1, world_size=2, start=6)
    assert_same(remote, local, batches_of(range(len(local))))
    for place in ("mixtures/all", "training", ""):
        remote, local = both(store, place, robomill.validation_datasets)
        assert {group: list(own) for group, own in remote.items()} == {"valid": ["arm"]}
        assert_same(remote["valid"]["arm"], local["valid"]["arm"], [[0, 11]])


@pytest.mark.parametrize(
    ("place", "kind"), [(TRAIN, WindowDataset), ("mixtures/all", MixtureDataset)]
)
def test_the_next_batches_are_fetched_ahead(store, place, kind):
    remote, local = both(store, place, kind)
    batches = batches_of(WindowSampler(remote) if place == TRAIN else range(len(remote)), 16)
    assert_same(remote, local, batches[:3])
    settle()
    store.taken()
    assert_same(remote, local, batches[3:])
    assert (len(batches) > 4, store.calls) == (True, [])


def test_a_proxy_is_asked_for_the_whole_address(store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    monkeypatch.setenv("http_proxy", store.endpoint)
    for name in ("NO_PROXY", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    assert_same(*both(store), [[3, 50]])


def test_a_closed_port_is_named(store, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    with pytest.raises(StoreError, match="connection refused"):
        WindowDataset(f"{store.remote}/{TRAIN}")


def test_only_a_trusted_certificate_is_taken(store, monkeypatch, tmp_path):
    files = make_ssl_devcert(str(tmp_path / "store"), "localhost")
    server = make_server("127.0.0.1", 0, store.server.app, threaded=True, ssl_context=files)
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://localhost:{server.server_port}")
    monkeypatch.setenv("no_proxy", "localhost")
    try:
        with pytest.raises(StoreError, match="certificate"):
            WindowDataset(f"{store.remote}/{TRAIN}")
        monkeypatch.setenv("SSL_CERT_FILE", files[0])
        assert_same(*both(store), [[3]])
    finally:
        server.shutdown()
        server.server_close()


def test_a_small_cache_keeps_to_its_limit(store, monkeypatch, request):
    monkeypatch.setenv("ROBOMILL_CACHE_MB", "0")
    of_the_process.cache_clear()
    request.addfinalizer(of_the_process.cache_clear)
    assert_same(*both(store), [[1, 40, 70], [1]])
    assert of_the_process().fetched.bytes == of_the_process().indexes.bytes == 0


def test_cut_connections_are_retried_and_a_resume_goes_on_exactly(store):
    seen, turns = set(), itertools.count()

    def once(call, answer):
        if call not in seen:
            seen.add(call)
            return cut_off(answer(), 20) if next(turns) % 2 else refusal(503, "SlowDown")
        return None

    store.fault = once
    remote, local = both(store)
    order = list(WindowSampler(local, 2))
    assert_same(remote, local, batches_of(order[:16]))
    remote = WindowDataset(remote.path)
    resumed = list(WindowSampler(remote, 2, start=16))[:16]
    np.testing.assert_equal(remote.__getitems__(resumed), local.__getitems__(order[16:32]))
    assert any(map(is_video, seen))


def _whole(call, answer):
    response = answer()
    del response.headers["Content-Range"]
    return Response(response.get_data(), 200, response.headers)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        (lambda _, answer: cut_off(answer(), 20), "connection .* failed"),
        (lambda *_: refusal(), "is refused"),
        (lambda *_: refusal(503, "SlowDown"), "answered 503"),
        (_whole, "other bytes"),
    ],
)
def test_a_lasting_failure_raises_and_is_not_remembered(store, fault, said):
    remote, local = both(store)
    store.fault = lambda call, answer: fault(call, answer) if is_video(call) else None
    with pytest.raises(StoreError, match=said) as raised:
        remote[5]
    assert_no_credential("".join(traceback.format_exception(raised.value)).encode())
    settle()
    store.fault = None
    assert_same(remote, local, [[5]])


@pytest.mark.parametrize("name", ["file-000.mp4", "data/chunk-000/file-000.parquet", "/stats.json"])
@pytest.mark.parametrize("change", ["flipped", "halved", "emptied", "removed"])
@pytest.mark.varied
def test_a_changed_or_removed_object_is_refused(store, name, change):
    key = next(key for key in store.keys(f"{store.version}/{TRAIN}") if key.endswith(name))
    data = store.get(key)
    flipped = data[:-1] + bytes([data[-1] ^ 1])
    changed = {"flipped": flipped, "halved": data[: len(data) // 2], "emptied": b""}
    store.put(key, changed[change]) if change in changed else store.remove(key)
    try:
        with pytest.raises(NotTrainingData, match="was changed or removed"):
            WindowDataset(f"{store.remote}/{TRAIN}")[0]
    finally:
        store.put(key, data)


def test_a_changed_stamp_cannot_hide_a_validation_group(store):
    data = store.get(key := f"{store.version}/.robomill.json")
    store.put(key, data.replace(b"valid/arm/meta/training.json", b"valid/arm/meta/training.jsoo"))
    try:
        with pytest.raises(NotTrainingData, match=r"robomill\.json was changed or removed"):
            robomill.validation_datasets(store.remote)
    finally:
        store.put(key, data)


def test_a_folder_that_was_uploaded_by_hand_opens_and_its_videos_must_stay(store):
    video = next(key for key in store.upload(store.local / TRAIN, "mine") if key.endswith(".mp4"))
    remote = WindowDataset(f"{store.url}/mine")
    assert_same(remote, WindowDataset(store.local / TRAIN), [[0]])
    store.put(video, store.get(video)[::-1])
    with pytest.raises(NotTrainingData, match="was changed or removed"):
        remote[19]


@pytest.mark.parametrize("place", ["nothing", "merged/arm"])
def test_an_address_without_training_data_is_refused(store, place):
    with pytest.raises(NotTrainingData, match="`robomill run`"):
        WindowDataset(f"{store.remote}/{place}")


def test_google_s_store_is_asked_with_a_token(store, monkeypatch, tmp_path):
    plain = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key = rsa.generate_private_key(65537, 2048).private_bytes(*plain, serialization.NoEncryption())
    account = {"type": "service_account", "client_email": "lab@example.com", "project_id": "lab"}
    account |= {"private_key": key.decode(), "token_uri": f"{store.endpoint}/oauth/token"}
    (tmp_path / "account.json").write_text(json.dumps(account))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(tmp_path / "account.json"))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", store.endpoint)
    monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{free_port()}")
    token = Response(json.dumps({"access_token": "granted", "expires_in": 3600}))
    store.fault = lambda call, _: token if call.key == "token" else None
    remote = WindowDataset(f"{store.remote.replace('s3:', 'gs:')}/{TRAIN}")
    assert_same(remote, WindowDataset(store.local / TRAIN), [[3, 50]])
    assert store.taken("POST") == ["token"]


def _read(dataset, batches, results):
    results.put([dataset.__getitems__(batch) for batch in batches])


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", pytest.param("spawn", marks=pytest.mark.slow)])
def test_workers_read_after_the_parent_has(store, method):
    (remote, local), context = both(store), multiprocessing.get_context(method)
    assert_same(remote, local, [[0, 1]])
    batches, results = batches_of(WindowSampler(remote))[:4], context.Queue()
    worker = context.Process(target=_read, args=(remote, batches, results), daemon=True)
    worker.start()
    np.testing.assert_equal(results.get(timeout=120), list(map(local.__getitems__, batches)))
    worker.join()
