import errno
import os
import shutil

import h5py
import numpy as np
import pytest

from robomill.core.findings import Unreadable
from robomill.ingest import cameras, episode
from robomill.ingest.shard import Shard
from robomill.sources.hdf5.robomimic import RobomimicRecording
from robomill.writers import plan
from tests.kit import marks
from tests.kit.formats import write_aloha, write_robomimic
from tests.kit.oracle import assert_sound, rows_of, snapshot
from tests.kit.running import materialize, materialized, write_settings


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "lab").mkdir()
    write_robomimic(tmp_path / "lab/a.hdf5")
    return write_settings(tmp_path / "lab", {"a": "a.hdf5"}, on_invalid="quarantine")


@pytest.fixture
def encoded(monkeypatch):
    """The files that were encoded since the list was last cleared."""
    targets, real = [], cameras.encode_pictures

    def encode(pictures, target, *more):
        targets.append(target)
        real(pictures, target, *more)

    monkeypatch.setattr(cameras, "encode_pictures", encode)
    return targets


def _change_one_float(cache):
    value = marks.actions(1, 9).astype(float)[4, 1]
    (file,) = (f for f in cache.rglob("*.arrow") if value.tobytes() in f.read_bytes())
    file.write_bytes(file.read_bytes().replace(value.tobytes(), np.float64(0.125).tobytes()))


def _flip_a_packet(cache):
    file = next(cache.rglob("*.mp4"))
    data = bytearray(file.read_bytes())
    data[data.index(b"mdat") + 900] ^= 0xFF
    file.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        _change_one_float,
        _flip_a_packet,
        lambda cache: next(cache.rglob("*.arrow")).unlink(),
        lambda cache: next(cache.rglob("recording.json")).write_text("{"),
    ],
)
@pytest.mark.varied
def test_a_damaged_shard_is_built_again(settings, damage):
    output = settings.parent / "build"
    materialized(settings)
    before = snapshot(output / "merged")
    damage(output / ".robomill/cache")
    shutil.rmtree(output / "merged")
    materialized(settings)
    assert snapshot(output / "merged") == before


def test_a_shard_that_changes_after_the_verdict_fails_the_merge(settings, monkeypatch):
    output, real = settings.parent / "build", plan.read_blocks

    def damage_then_read(episodes):
        _change_one_float(output / ".robomill/cache")
        return real(episodes)

    with monkeypatch.context() as patch:
        patch.setattr(plan, "read_blocks", damage_then_read)
        assert materialize(settings).failed_checks == {("merged/default", "valid_frame_indices")}
    assert not (output / "merged").exists()
    materialized(settings)
    assert rows_of(output / "merged/default")["action"][4, 1] == marks.actions(1, 9)[4, 1]


@pytest.mark.parametrize(
    ("owner", "name", "error"),
    [
        (RobomimicRecording, "read", OSError(errno.EIO, "Input/output error")),
        (RobomimicRecording, "read", MemoryError()),
        (cameras, "encode_pictures", OSError(errno.ENOSPC, "No space left on device")),
        (episode, "conform", KeyError("a bug")),
    ],
)
@pytest.mark.varied
def test_a_fault_of_the_machine_or_ours_fails_the_step_and_is_forgotten(
    settings, monkeypatch, owner, name, error
):
    real, calls = getattr(owner, name), iter([True, False])

    def fail_once(*arguments):
        if not next(calls, True):
            raise error
        return real(*arguments)

    monkeypatch.setattr(owner, name, fail_once)
    run = materialize(settings)
    assert (run.success, run.assets, "Copy it again" in run.failures) == (False, {}, False)
    materialized(settings)
    assert assert_sound(settings.parent / "build/merged/default") == [1, 2, 3]


@pytest.mark.slow
def test_only_other_pictures_are_encoded_again(settings, encoded, check):
    assert (check(settings.parent / "a.hdf5"), encoded) == (set(), [])
    version = materialized(settings).assets["manifest"]["version"]
    assert len(encoded) == 3
    moved = settings.parent.rename(settings.parent.with_name("moved"))
    os.link(moved / "a.hdf5", moved / "backup")
    (moved / "a.hdf5").touch()
    run = materialized(moved / settings.name)
    assert run.assets["manifest"]["version"] == version
    assert all(run.assets[key]["reused"] for key in ("source/a", "merged/default", "splits"))
    materialized(write_settings(moved, {"a": {"path": "a.hdf5", "task": "lift"}}))
    assert len(encoded) == 3
    materialized(write_settings(moved, {"a": "a.hdf5"}, video={"crf": 30}))
    assert len(encoded) == 6


def test_a_picture_that_cannot_be_read_fails_the_verdict_itself(tmp_path):
    for take in (1, 2):
        path = write_aloha(tmp_path / f"in/episode_{take}.hdf5", take, jpeg=True)
    with h5py.File(path, "r+") as file:
        file["observations/images/top"][5] = 7
    run = materialize(write_settings(tmp_path, {"a": {"path": "in", "fps": 50}}))
    assert ("validation_report", "passed") in run.failed_checks
    assert set(run.assets) == {"source/a", "catalog", "validation_report"}


def test_a_recording_that_opens_only_once_stops_the_run_and_is_not_blamed(settings, monkeypatch):
    real, calls = Shard.open, iter([True])

    def open_once(shard):
        if not next(calls, False):
            raise Unreadable("unreadable", "It is gone.")
        return real(shard)

    with monkeypatch.context() as patch:
        patch.setattr(Shard, "open", open_once)
        run = materialize(settings)
    assert (run.assets, "can no longer be opened. It is gone." in run.failures) == ({}, True)
    materialized(settings)
    assert assert_sound(settings.parent / "build/merged/default") == [1, 2, 3]


@pytest.mark.parametrize(("times", "is_checked"), [("[0, 0.1, 0.2]", True), ("[*'abc']", False)])
def test_timestamps_that_are_text_do_not_count_as_checked(tmp_path, cli, times, is_checked):
    (tmp_path / "take.bin").write_bytes(b"1")
    (tmp_path / "lab.py").write_text(
        "from robomill import EpisodeArrays\n"
        "def read(path):\n"
        f"    return EpisodeArrays({{'action': [0, 0.1, 0.3], 'timestamp': {times}}}, fps=10)\n"
    )
    done = cli("check", tmp_path / "take.bin", "--set", f"reader={tmp_path}/lab.py:read", "--json")
    assert (done.code, "stores no timestamps" not in done.out) == (0, is_checked)
