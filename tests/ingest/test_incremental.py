import shutil

import pytest

from tests.kit.formats import write_aloha
from tests.kit.lerobot import write_lerobot
from tests.kit.oracle import newest_in, read_json
from tests.kit.running import materialized, write_settings


def _settings(folder, fraction=0.3, **more):
    sources = {"a": "sessions/*", "b": {"path": "aloha", "embodiment": "aloha", "fps": 50}}
    return write_settings(
        folder,
        sources,
        valid_datasets={"default": {"fraction": fraction}},
        merge={"video_file_mb": 0.02},
        **more,
    )


def _record(folder, numbers):
    for number in numbers:
        write_lerobot(folder / f"sessions/s{number}", first_take=10 * number + 1)
        write_aloha(folder / f"aloha/episode_{number}.hdf5", number)


def _versions(folder, pattern="*"):
    files = (path for path in folder.rglob(pattern) if path.is_file())
    return {
        path: (path.stat().st_ino, path.stat().st_mtime_ns)
        for path in files
        if path.name not in ("lock", "verdict.json")
    }


@pytest.mark.slow
def test_a_run_with_nothing_changed_writes_nothing(tmp_path):
    _record(tmp_path, [1, 2])
    materialized(_settings(tmp_path))
    before = _versions(tmp_path / "build")
    run = materialized(_settings(tmp_path))
    assert all(metadata.get("reused", True) for metadata in run.assets.values())
    assert _versions(tmp_path / "build") == before


@pytest.mark.slow
def test_one_more_recording_reuses_the_rest_and_equals_a_clean_run(tmp_path):
    _record(tmp_path, [1, 3, 4])
    materialized(_settings(tmp_path))
    cached = _versions(tmp_path / "build/.robomill/cache")
    _record(tmp_path, [2])
    merged = materialized(_settings(tmp_path)).assets["merged/default"]
    assert merged["video_files_reused"] == merged["video_files"] * 3 / 4
    assert cached.items() < _versions(tmp_path / "build/.robomill/cache").items()
    incremental = newest_in(tmp_path / "build")
    shutil.rmtree(tmp_path / "build")
    materialized(_settings(tmp_path))
    assert newest_in(tmp_path / "build") == incremental


@pytest.mark.slow
def test_another_fraction_touches_no_video(tmp_path):
    _record(tmp_path, [1, 2])
    first = materialized(_settings(tmp_path, videos=False)).assets["training/train/default"]
    videos = set(_versions(tmp_path / "build", "*.mp4").values())
    second = materialized(_settings(tmp_path, 0.8, videos=False)).assets["training/train/default"]
    assert second["episodes"] < first["episodes"]
    assert set(_versions(tmp_path / "build", "*.mp4").values()) == videos


@pytest.mark.slow
def test_the_cache_holds_only_what_is_used_and_the_manifest_traces_the_run(tmp_path, cli):
    _record(tmp_path, [1, 2])
    materialized(_settings(tmp_path))
    first = read_json(tmp_path / "build/manifest.json")
    shutil.rmtree(tmp_path / "sessions/s2")
    settings = _settings(tmp_path, video={"crf": 30})
    materialized(settings)
    cache, manifest = (
        tmp_path / "build/.robomill/cache",
        read_json(tmp_path / "build/manifest.json"),
    )
    assert (len(list(cache.iterdir())), len(list(cache.glob("*/*/clips")))) == (3, 2)
    assert (manifest["settings"]["video"]["crf"], list(manifest["sources"]["a"]["recordings"])) == (
        30,
        ["s1"],
    )
    assert manifest["sources"]["a"] != first["sources"]["a"]
    assert manifest["sources"]["b"] == first["sources"]["b"]
    assert cli("prune", "-c", settings, "--all").code == 0
    assert not list(cache.iterdir())
    assert materialized(settings).assets["merged/default"]["reused"]
