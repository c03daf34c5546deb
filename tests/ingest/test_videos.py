"""Ingest reads a source video once and writes the finished files, which datasets link."""

import functools
import itertools
import json
import os
import random
import shutil
from collections import Counter

import numpy as np
import pytest
import xxhash

from robomill.core.errors import OutputMismatch
from robomill.ingest import cameras, videos
from robomill.ingest.records import StoredClip
from robomill.ingest.video_plan import MAX_FILE_SECONDS, Entry, plan_lots
from robomill.stages.merge import merge
from robomill.stages.project import open_project
from robomill.stages.tidy import prune_cache
from robomill.stages.validate import write_catalog, write_verdict
from robomill.store import digests
from robomill.writers.lerobot import videos as dataset_videos
from tests.kit import marks
from tests.kit.lerobot import FRONT, video_file, write_lerobot
from tests.kit.oracle import assert_sound, decode, episodes_of, snapshot
from tests.kit.running import write_settings


@pytest.fixture
def lab(tmp_path):
    """Two recordings, each with two videos of two episodes that do not fit into one file."""
    for number in range(2):
        write_lerobot(
            tmp_path / f"in/s{number}", [12] * 4, 4 * number + 1, cameras=[FRONT], per_file=2
        )
    return tmp_path


@pytest.fixture
def written(monkeypatch):
    """How many files were joined and encoded."""
    counts = Counter()
    for module, name in (
        (videos, "join_clips"),
        (dataset_videos, "join_clips"),
        (cameras, "encode_pictures"),
    ):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, n=name, r=real: counts.update([n]) or r(*a))
    return counts


def _build(lab, source=(), **more):
    limit = 1.3 * max(path.stat().st_size for path in lab.glob("in/**/*.mp4")) / 1e6
    sources = {"a": {"path": "in/*", **dict(source)}}
    project = open_project(write_settings(lab, sources, merge={"video_file_mb": limit}, **more))
    with project.workspace.locked():
        write_catalog(project)
        assert write_verdict(project).summary.passed
        merge(project, "default")
        prune_cache(project)
    return project, lab / "build/merged/default"


def _inodes(folder):
    return [path.stat().st_ino for path in sorted(folder.rglob("*.mp4"))]


def test_a_source_video_is_read_once_and_its_copy_is_linked(lab, monkeypatch):
    read, preadv, file_digest = Counter(), os.preadv, digests.file_digest

    def counted(file, buffers, at):
        read[os.fstat(file).st_ino] += (count := preadv(file, buffers, at))
        return count

    monkeypatch.setattr(os, "preadv", counted)
    monkeypatch.setattr(
        digests, "file_digest", lambda path: read.update([path.stat().st_ino]) or file_digest(path)
    )
    project, merged = _build(lab)
    assert assert_sound(merged) == list(range(1, 9))
    assert all(read[path.stat().st_ino] == path.stat().st_size for path in lab.glob("in/**/*.mp4"))
    for path in merged.rglob("*.mp4"):
        assert read[path.stat().st_ino] == path.stat().st_size, "read back once"
    assert sorted(_inodes(merged)) == sorted(_inodes(project.workspace.cache))
    assert not {*_inodes(merged)} & {*_inodes(lab / "in")}
    for name, recording in project.verdict().sources[0].recordings.items():
        root = lab / "in" / name
        names = sorted(str(p.relative_to(root)) for p in root.rglob("*") if p.is_file())
        each = [xxhash.xxh3_128_hexdigest((root / file).read_bytes()) for file in names]
        text = json.dumps([names, each], separators=(",", ":"))
        assert recording.fingerprint == xxhash.xxh3_128_hexdigest(text.encode())


@pytest.mark.parametrize("source", [{}, {"orientation": "rotate_180"}])
def test_no_video_is_written_for_a_moved_recording_or_another_task(lab, written, source):
    _, merged = _build(lab, source)
    before, _ = _inodes(merged), written.clear()
    shutil.copytree(lab / "in/s1", lab / "in/s2")
    shutil.rmtree(lab / "in/s1")
    video_file(lab / "in/s0", 0).touch()
    _build(lab, source)
    _build(lab, source | {"task": "wipe"})
    assert (written, _inodes(merged)) == ({}, before)


def test_a_video_of_the_same_size_is_not_taken_for_the_old_one(lab):
    _, merged = _build(lab)
    data = bytearray(video_file(lab / "in/s1", 0).read_bytes())
    data[data.index(b"x264")] = ord("y")
    video_file(lab / "in/s1", 0).write_bytes(data)
    _build(lab)
    assert b"y264" in video_file(merged, 2).read_bytes()


def test_edits_change_only_their_own_files_and_equal_a_run_from_scratch(lab, written, monkeypatch):
    project, merged = _build(lab)
    ids, before = [e["episode_id"] for e in episodes_of(merged)], _inodes(merged)
    edits = {ids[0]: {"drop": True}, ids[2]: {"task": "wipe"}, ids[5]: {"frames": [2, 8]}}
    (lab / "edits.yaml").write_text(json.dumps(edits))
    written.clear()
    _build(lab)
    assert written == {"join_clips": 2}
    assert [inode in before for inode in _inodes(merged)] == [False, True, False, True]
    assert set(_inodes(project.workspace.cache)) < set(_inodes(merged))
    shown = [marks.read_picture(p) for f in sorted(merged.rglob("*.mp4")) for p in decode(f)[1]]
    assert shown == [(t, f) for t in range(2, 9) for f in (range(2, 8) if t == 6 else range(12))]
    incremental = snapshot(merged)
    for workers, batch in ((1, 3), (3, 1)):
        shutil.rmtree(lab / "build")
        monkeypatch.setenv("ROBOMILL_WORKERS", str(workers))
        assert snapshot(_build(lab, batch_episodes=batch)[1]) == incremental


@pytest.mark.parametrize("keeps_time", [False, True])
def test_a_linked_video_that_was_changed_in_place_is_not_built_upon(lab, keeps_time):
    _, merged = _build(lab)
    before, video = snapshot(merged), video_file(merged, 1)
    status = video.stat()
    video.chmod(0o644)
    video.write_bytes(video.read_bytes()[:-9] + bytes(range(9)))
    os.utime(video, ns=(0, status.st_mtime_ns + (not keeps_time)))
    shutil.rmtree(merged)
    if keeps_time:
        with pytest.raises(OutputMismatch):
            _build(lab)
    assert snapshot(_build(lab)[1]) == before


def test_a_file_that_is_written_wrongly_is_caught_and_written_again(lab, monkeypatch):
    real = videos.join_clips

    def spoil(clips, target, *more):
        checksums = real(clips, target, *more)
        target.write_bytes(target.read_bytes()[:-9] + bytes(range(9)))
        return checksums

    with monkeypatch.context() as patch:
        patch.setattr(videos, "join_clips", spoil)
        with pytest.raises(OutputMismatch, match="packets"):
            _build(lab)
    assert assert_sound(_build(lab)[1]) == list(range(1, 9))


@pytest.mark.slow
def test_from_what_a_kill_leaves_at_any_step_the_next_run_gives_the_same(tmp_path, monkeypatch):
    write_lerobot(tmp_path / "in/a", [6] * 2, cameras=[FRONT], per_file=1)
    build, left = tmp_path / "build", []
    whole = snapshot(_build(tmp_path)[1])
    shutil.rmtree(build)

    def after_a_copy(rename, *paths):
        left.append(shutil.copytree(build, tmp_path / f"left/{len(left)}"))
        rename(*paths)

    with monkeypatch.context() as patch:
        patch.setenv("ROBOMILL_WORKERS", "1")
        for name in ("replace", "rename"):
            patch.setattr(os, name, functools.partial(after_a_copy, getattr(os, name)))
        open_project(tmp_path / "robomill.yaml").read(["a"])
    assert len(left) > 10
    for state in left:
        shutil.rmtree(build)
        state.rename(build)
        assert snapshot(_build(tmp_path)[1]) == whole


def test_many_small_recordings_give_the_same_with_any_number_of_workers(tmp_path, monkeypatch):
    for number in range(5):
        write_lerobot(tmp_path / f"in/s{number}", [6, 6], 2 * number + 1, cameras=[FRONT])
    monkeypatch.setenv("ROBOMILL_WORKERS", "1")  # It takes each recording as a whole.
    _, merged = _build(tmp_path)
    assert assert_sound(merged) == list(range(1, 11))
    first = snapshot(merged)
    shutil.rmtree(tmp_path / "build")
    monkeypatch.setenv("ROBOMILL_WORKERS", "4")
    assert snapshot(_build(tmp_path)[1]) == first


def test_a_check_writes_no_video_and_an_export_to_v21_writes_each_once(lab, written, check, cli):
    assert (check(lab / "in/s0"), written) == (set(), {})
    assert cli("export", lab / "in/s0", "--to", "lerobot_v21", "-o", lab / "out").code == 0
    assert written == {"join_clips": 4}


@pytest.mark.parametrize("seed", range(30))
def test_the_plan_keeps_its_limits_and_gives_each_source_video_to_one_lot(seed):
    chance = random.Random(seed)
    limit, fps = chance.choice([5e3, 1e5, 1e9]), chance.choice([10, 29.97, 50])
    entries = []
    for at, file in enumerate(np.cumsum([chance.random() < 0.3 for _ in range(60)])):
        size, header = chance.randint(1, 20_000), chance.choice("aaaaaaaaab")
        clip = StoredClip(str(file), 0, False, "", size, header, 40)
        entries.append(Entry(at, clip, chance.randint(1, 12_000), fps))
    lots = plan_lots(entries, limit)
    files = list(itertools.chain(*lots))
    assert list(itertools.chain(*files)) == entries
    sources = [{entry.clip.file for file in lot for entry in file} for lot in lots]
    assert sum(map(len, sources)) == len(set().union(*sources))
    for file in (file for file in files if len(file) > 1):
        assert len({entry.clip.header for entry in file}) == 1
        assert sum(entry.clip.size_bytes for entry in file) <= limit
        assert sum(entry.length for entry in file) / fps < MAX_FILE_SECONDS
