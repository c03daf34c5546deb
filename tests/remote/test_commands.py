import json

import pytest
import yaml

import robomill
from tests.kit.formats import write_aloha
from tests.kit.lerobot import write_lerobot
from tests.kit.oracle import assert_sound


@pytest.fixture
def address(store, tmp_path, monkeypatch):
    store.upload(write_lerobot(tmp_path / "here/kitchen", [6, 9]), "in/kitchen")
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return f"{store.url}/in/kitchen"


@pytest.mark.parametrize(
    "call", [("check", "--json"), ("episodes", "--csv"), ("info",), ("repair",)]
)
@pytest.mark.varied
def test_a_command_says_of_an_address_what_it_says_of_the_folder(cli, address, tmp_path, call):
    remote, local = cli(*call, address), cli(*call, tmp_path / "here/kitchen")
    assert (remote.code, list((tmp_path / "work").iterdir())) == (0, [])
    if call[0] == "check":
        assert json.loads(remote.out)["embodiments"] == json.loads(local.out)["embodiments"]
    else:
        assert remote.out == local.out


def test_a_merge_reads_the_bucket_anew_and_keeps_no_copy(cli, store, address, tmp_path):
    video = next(key for key in store.keys("in") if key.endswith(".mp4"))
    data = store.get(video)
    store.put(video, data[:50])
    assert cli("merge", address, "-o", "out").code == 1
    store.put(video, data)
    assert cli("merge", address, "-o", "out").code == 0
    assert assert_sound(tmp_path / "work/out") == [1, 2]
    assert not list((tmp_path / "work/out.report").rglob("*.mp4"))
    assert robomill.export(address, "hdf5", "robomimic").episodes == 2


def test_init_drafts_the_addresses(cli, store, address, tmp_path):
    store.put("in/odd [1]/episode_0.hdf5", write_aloha(tmp_path / "a.hdf5", 5).read_bytes())
    assert cli("init", f"{store.url}/in").code == 0
    sources = yaml.safe_load((tmp_path / "work/robomill.yaml").read_text())["sources"]
    assert [own["path"] for own in sources.values()] == [address, f"{store.url}/in/odd [[]1]"]


def test_a_wrong_address_is_named(cli, store):
    assert "nothing is at" in cli("check", f"{store.url}/absent").err
    assert "local file" in cli("edits", "import", f"{store.url}/labels.csv").err
    done = cli("check", "s3://key:secret@lab/in")
    assert (done.code, "no credentials" in done.err, "secret@" in done.err) == (2, True, False)
