import gc
import json
import os
import pickle
import shutil
import subprocess
import sys
import uuid

import pytest

from robomill import NotTrainingData, WindowDataset
from robomill.core.digest import file_digest
from robomill.store import sharing, swap
from robomill.store.versions import add_version, prune_versions
from robomill.store.workspace import Workspace
from tests.kit import marks
from tests.kit.lerobot import FRONT, edit_info, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import assert_sound, episodes_of, read_json, snapshot
from tests.kit.running import materialize, materialized, write_settings


def _settings(folder, **more):
    given = {"valid_datasets": {"default": {"fraction": 0.3}}, "videos": False} | more
    return write_settings(folder, {"lab": "in/*"}, **given)


def _record(folder, name, take, lengths=(6, 7)):
    return write_lerobot(folder / "in" / name, lengths, take, cameras=[FRONT])


def shared_with_versions(output):
    """The suffixes of the newest output's files that are one with a version's."""
    kept = {file.stat().st_ino for file in output.glob("versions/**/*")}
    newest = (file for file in output.rglob("*") if output / "versions" not in file.parents)
    return {file.suffix for file in newest if file.stat().st_ino in kept}


def _run(folder, **more):
    run_steps(_settings(folder, **more))
    return read_json(folder / "build/manifest.json")["version"]


@pytest.fixture
def versions(cli, tmp_path):
    def listed():
        done = cli("versions", "--json", "-c", tmp_path / "robomill.yaml")
        ids = [version["id"] for version in json.loads(done.out)]
        assert sorted(ids) == sorted(os.listdir(tmp_path / "build/versions"))
        return ids

    return listed


def test_a_version_has_its_videos_checksums_without_reading_them_again(tmp_path, monkeypatch):
    read = []
    monkeypatch.setattr(sharing, "file_digest", lambda p: read.append(p.suffix) or file_digest(p))
    _record(tmp_path, "a", 1)
    version = tmp_path / "build/versions" / _run(tmp_path)
    checksums = read_json(version / ".robomill.json")["checksums"]
    assert any(name.endswith(".mp4") for name in checksums)
    assert checksums == {name: file_digest(version / name) for name in checksums}
    assert ".mp4" not in read


def test_each_change_leaves_a_version_that_shares_files_and_never_changes(tmp_path, versions):
    output = tmp_path / "build"
    _record(tmp_path, "a", 1)
    first = _run(tmp_path)
    kept = snapshot(output / "versions" / first)
    assert kept == {k: v for k, v in snapshot(output).items() if not k.startswith("versions")}
    assert _run(tmp_path) == first
    _record(tmp_path, "b", 3)
    second = _run(tmp_path)
    assert versions() == [first, second]
    assert snapshot(output / "versions" / first) == kept
    old = output / "versions" / first / "merged/default"
    (rows,), (video,) = old.glob("data/*/*"), old.glob("videos/*/*/*")
    for file in (rows, video):
        assert file.samefile(str(file).replace(first, second))
        assert not file.stat().st_mode & 0o222
    assert shared_with_versions(output) == {".mp4"}
    assert assert_sound(output / "merged/default") == [1, 2, 3, 4]


@pytest.mark.slow
def test_pruning_spares_named_versions_and_those_with_a_reader(tmp_path, versions, cli):
    _record(tmp_path, "a", 1, [6] * 4)
    named = _run(tmp_path, keep_versions=1)
    config = ("-c", tmp_path / "robomill.yaml")
    assert cli("versions", "keep", named[:6], "paper", *config).code == 0
    assert cli("versions", "keep", "nothing", "other", *config).code == 2
    read = _run(tmp_path, keep_versions=1, seed=1)
    path = tmp_path / "build/training/train/default"
    takes, in_worker = assert_sound(path), pickle.loads(pickle.dumps(WindowDataset(path)))
    shutil.rmtree(tmp_path / "in/a")
    _record(tmp_path, "b", 7)
    newest = _run(tmp_path, keep_versions=1)
    assert versions() == [named, read, newest]
    shown = [marks.read_picture(item[FRONT][-1]) for item in in_worker]
    assert shown == [(take, frame) for take in takes for frame in range(6)]
    del in_worker
    gc.collect()
    assert cli("versions", "release", "paper", *config).code == 0
    assert [_run(tmp_path, keep_versions=1)] == versions()


def test_a_version_stays_while_another_trainer_has_its_path(tmp_path):
    workspace = Workspace(tmp_path)
    for id_ in (old := uuid.uuid4().hex, "new"):
        add_version(workspace, id_, [], b"{}")
    trainer = [sys.executable, "-c", "open(0).read()", f"--root={workspace.versions / old}/train"]
    with subprocess.Popen(trainer, stdin=subprocess.PIPE):
        prune_versions(workspace, keep=1)
        assert (workspace.versions / old).is_dir()
    prune_versions(workspace, keep=1)
    assert os.listdir(workspace.versions) == ["new"]


def test_a_file_put_into_a_version_keeps_it_and_a_copied_project_has_no_edits(tmp_path, versions):
    _record(tmp_path, "a", 1)
    first = _run(tmp_path, keep_versions=1)
    for file in (tmp_path / "build").rglob("*"):
        file.touch()  # As `cp -r` leaves them.
    assert _run(tmp_path, keep_versions=1) == first
    assert not (tmp_path / "build/edited").exists()
    (mine := tmp_path / "build/versions" / first / "policy.pt").write_text("mine")
    assert _run(tmp_path, keep_versions=1) == first
    second = _run(tmp_path, keep_versions=1, seed=1)
    assert (versions(), mine.read_text()) == ([first, second], "mine")


def test_a_reader_of_an_unfinished_run_is_told_when_its_folder_is_gone(tmp_path):
    _record(tmp_path, "a", 1)
    steps = ("source/lab", "validation_report", "merged/default", "splits", "norm_stats/default")
    materialized(_settings(tmp_path), *steps)
    dataset = WindowDataset(tmp_path / "build/training/train/default")
    _record(tmp_path, "b", 3)
    _run(tmp_path)
    with pytest.raises(NotTrainingData, match="no version keeps it"):
        dataset[0]


def test_diff_names_episodes_settings_and_stats(tmp_path, cli):
    def ids(folder):
        return [episode["episode_id"] for episode in episodes_of(tmp_path / "build" / folder)]

    _record(tmp_path, "a", 1, [6] * 6), _record(tmp_path, "b", 11), _record(tmp_path, "c", 21)
    old, before, trained = _run(tmp_path), ids("merged/default"), ids("training/train/default")
    shutil.rmtree(tmp_path / "in/b"), shutil.rmtree(tmp_path / "in/c")
    write_lerobot(tmp_path / "in/c", (6, 7), 21, cameras=[FRONT], tasks=["pick", "wipe"])
    _record(tmp_path, "d", 31)
    new, after = _run(tmp_path, seed=4), ids("merged/default")
    moved = set(trained) ^ set(ids("training/train/default"))
    config = ("-c", tmp_path / "robomill.yaml")
    diff = json.loads(cli("diff", old, new, "--json", *config).out)
    assert (diff["added"], diff["removed"], diff["changed"]) == (after[8:], before[6:8], before[9:])
    assert set(diff["moved"]) == moved & set(before) & set(after) != set()
    assert diff["settings"] == {"seed": {"old": 0, "new": 4}}
    stats = read_json(tmp_path / "build/stats/default/stats.json")
    assert diff["stats"]["default.action.mean"]["new"] == stats["action"]["mean"]
    assert "setting seed: 0 -> 4" in cli("diff", old, new, *config).out


@pytest.mark.slow
def test_a_manifest_builds_its_version_again_or_names_the_source(tmp_path):
    _record(tmp_path / "here", "a", 1)
    first = _run(tmp_path / "here", windows={"horizon": 4}, keep_versions=1)
    expected = snapshot(tmp_path / "here/build/versions" / first / "training")
    _record(tmp_path / "here", "b", 3)
    second = _run(tmp_path / "here", seed=2)
    project = (tmp_path / "here").rename(tmp_path / "moved")
    manifest = project / "build/versions" / first / "manifest.json"
    shutil.rmtree(project / "build/.robomill/cache")
    assert materialized(manifest).assets["manifest"]["version"] == first
    assert snapshot(project / "build/training") == expected
    assert (project / "build/versions" / second).is_dir()
    edit_info(project / "in/a", lambda info: info.update(robot_type="other"))
    assert "source lab is not what" in materialize(manifest).failures
    assert "recording a has changed" in materialize(manifest).failures


def test_a_version_is_on_the_disk_before_it_is_the_newest(tmp_path, monkeypatch):
    _record(tmp_path, "a", 1)
    synced, real = set(), swap.sync

    def sync(path):
        if not (tmp_path / "build/manifest.json").exists():
            synced.add(path.stat().st_ino)
        real(path)

    monkeypatch.setattr(swap, "sync", sync)
    version = tmp_path / "build/versions" / _run(tmp_path)
    assert {path.stat().st_ino for path in (version.parent, *version.rglob("*"))} <= synced
