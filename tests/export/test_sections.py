import shutil
from pathlib import Path

import numpy as np
import pytest

from robomill.training.dataset import WindowDataset
from robomill.writers import plan
from robomill.writers.lerobot import meta, sections, verify
from robomill.writers.lerobot import stats as stats_writer
from robomill.writers.lerobot.videos import Placement
from tests.kit.lerobot import STATE, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import (
    assert_sound,
    assert_stats,
    episodes_of,
    newest_in,
    read_json,
    rows_of,
    snapshot,
)
from tests.kit.running import materialize, write_settings
from tests.kit.sabotage import shift_actions

MERGED, TRAIN = "merged/default", "training/train/default"


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """A finished run, with a section for each recording."""
    monkeypatch.setattr(sections, "SECTION_BYTES", 70_000)
    for number in (1, 2, 3):
        _record(tmp_path, number)
    split = {"default": {"fraction": 0.25}}
    path = write_settings(tmp_path, {"a": "in/*"}, valid_datasets=split, videos=False)
    run_steps(path)
    return path


def _record(folder, number):
    write_lerobot(folder / f"in/s{number}", first_take=10 * number + 1)


def _tables(folder):
    return [path.stat().st_ino for path in sorted(folder.glob("meta/episodes/*/*"))]


def _assert_exact_and_as_from_scratch(settings):
    build = settings.parent / "build"
    for folder in (build / MERGED, build / TRAIN):
        assert_sound(folder)
        stats, rows = read_json(folder / "meta/stats.json"), rows_of(folder)
        for key in ("action", STATE, "timestamp", "index"):
            assert_stats(stats[key], rows[key])
    incremental = newest_in(build)
    shutil.rmtree(build)
    run_steps(settings)
    assert newest_in(build) == incremental


def test_each_episode_names_the_file_that_lists_it(settings):
    merged = settings.parent / "build" / MERGED
    files = [episode["meta/episodes/file_index"] for episode in episodes_of(merged)]
    assert files == np.repeat(range(3), 4).tolist()
    assert len(_tables(merged)) == 3
    train = settings.parent / "build" / TRAIN
    windows = WindowDataset(train)
    assert windows[len(windows) - 1]["episode_hash"] == episodes_of(train)[-1]["episode_hash"]


@pytest.fixture
def work(settings, monkeypatch):
    """From here on: the recording of each episode that is read, and of each that is described."""
    read, described = [], []
    blocks, samples = plan.read_blocks, stats_writer.read_samples

    def counting(real, names):
        def call(episodes):
            episodes = list(episodes)
            names.extend(Path(episode.recording).name for episode in episodes)
            return real(episodes)

        return call

    monkeypatch.setattr(plan, "read_blocks", counting(blocks, read))
    monkeypatch.setattr(stats_writer, "read_samples", counting(samples, described))
    return read, described


@pytest.mark.slow
def test_a_recording_at_the_end_is_read_once_for_merged_and_once_for_its_split(settings, work):
    build = settings.parent / "build"
    before = {name: _tables(build / name) for name in (MERGED, TRAIN)}
    _record(settings.parent, 4)
    run_steps(settings)
    for name, tables in before.items():
        assert _tables(build / name)[: len(tables)] == tables
    assert work == (["s4"] * 8, ["s4"] * 4)
    kept = {path.stem for path in (build / ".robomill/sorted").iterdir()}
    assert len(kept) <= 2 * sum(1 for _ in build.glob("[mt]*/**/meta/episodes/*/*"))
    _assert_exact_and_as_from_scratch(settings)


@pytest.mark.slow
def test_an_early_recording_that_goes_renumbers_the_others_but_keeps_their_stats(settings, work):
    shutil.rmtree(settings.parent / "in/s1")
    run_steps(settings)
    assert work[1] == []
    _assert_exact_and_as_from_scratch(settings)


@pytest.mark.slow
def test_stats_of_rows_that_failed_the_read_back_are_not_kept(settings, monkeypatch):
    _record(settings.parent, 4)
    with monkeypatch.context() as patch:
        shift_actions(patch)
        assert not materialize(settings).success
    run_steps(settings)
    _assert_exact_and_as_from_scratch(settings)


@pytest.mark.parametrize("damage", ["values", "index", "gone"])
@pytest.mark.varied
def test_a_damaged_sorted_copy_is_made_again(settings, damage):
    for values in (settings.parent / "build/.robomill/sorted").glob("*.values"):
        if damage == "values":
            values.write_bytes(bytes(values.stat().st_size))
        elif damage == "index":
            record = values.with_suffix(".json")
            record.write_text(record.read_text().replace('"<f8"', '">f8"'))
        else:
            values.unlink()
    _record(settings.parent, 4)
    run_steps(settings)
    _assert_exact_and_as_from_scratch(settings)


def test_a_file_written_again_is_verified_although_its_section_is_kept(settings, monkeypatch):
    merged = settings.parent / "build" / MERGED
    (merged / "data/chunk-000/file-000.parquet").unlink()
    before = snapshot(merged)
    shift_actions(monkeypatch)
    assert materialize(settings).failed_checks == {(MERGED, "valid_frame_indices")}
    assert snapshot(merged) == before


@pytest.mark.slow
def test_a_linked_video_is_checked_again_only_where_an_episode_moved(settings, monkeypatch):
    checked, real, rows = [], verify._video_faults, meta.episode_rows

    def video_faults(metadata, plan, camera, listed, *more):
        checked.append(listed)
        return real(metadata, plan, camera, listed, *more)

    def from_the_start(stretch, section, placements):
        moved = [{c: Placement(at.file, 0) for c, at in own.items()} for own in placements]
        return rows(stretch, section, moved)

    monkeypatch.setattr(verify, "_video_faults", video_faults)
    shutil.rmtree(settings.parent / "in/s1")
    run_steps(settings)
    assert checked == []
    monkeypatch.setattr(meta, "episode_rows", from_the_start)
    shutil.rmtree(settings.parent / "in/s2")
    assert materialize(settings).failed_checks == {(MERGED, "valid_frame_indices")}


def test_pruning_everything_removes_the_sorted_copies(settings, cli):
    copies = settings.parent / "build/.robomill/sorted"
    assert list(copies.iterdir())
    assert cli("prune", "-c", settings, "--all").code == 0
    assert not list(copies.iterdir())
