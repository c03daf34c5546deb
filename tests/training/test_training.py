import json
import multiprocessing
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import h5py
import numpy as np
import psutil
import pytest

from robomill.core.errors import GateClosed, SettingsError
from robomill.stages import train as train_stage
from robomill.training.dataset import WindowDataset
from robomill.training.mixtures.dataset import validation_datasets
from robomill.training.normalizer import Normalizer
from robomill.writers.lerobot.writer import LeRobotWriter
from robomill.writers.plan import whole_plan
from tests.kit import marks
from tests.kit.formats import write_aloha
from tests.kit.lerobot import FRONT, STATE, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import assert_sound, assert_stats, decode, episodes_of, read_json, rows_of
from tests.kit.running import write_settings
from tests.training.project import GROUPS, assert_item, record, run_project, settings_of


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("training")
    record(folder)
    run = run_project(folder)
    assert run.success, run.failures
    return folder / "build", run


@pytest.mark.parametrize(
    ("embodiment", "explicit"), [("arm", ("new", [4, 8])), ("sim", ("seen", [21]))]
)
def test_every_side_opens_alone_and_carries_the_training_stats(built, embodiment, explicit):
    output, run = built
    train = output / "training/train" / embodiment
    takes, stats = assert_sound(train), read_json(output / f"stats/{embodiment}/stats.json")
    assert_stats(stats["action"], rows_of(train)["action"])
    for folder in output.glob(f"training/valid/*/{embodiment}"):
        own = assert_sound(folder, own_stats=False)
        takes += own
        assert folder.parent.name != explicit[0] or own == explicit[1]
        assert read_json(folder / "meta/stats.json") == stats
        for video in folder.glob("videos/*/*/*"):
            assert video.samefile(output / "merged" / embodiment / video.relative_to(folder))
        actions, metadata = rows_of(folder)["action"], run.assets[str(folder.relative_to(output))]
        outside = ((actions < stats["action"]["min"]) | (actions > stats["action"]["max"])).any(
            axis=1
        )
        shift = np.abs(actions.mean(axis=0) - stats["action"]["mean"]) / stats["action"]["std"]
        assert metadata["share_outside_training_range"] == pytest.approx(outside.mean(), rel=1e-3)
        assert (metadata["frames"], metadata["mean_shift_in_stds"]) == (
            len(actions),
            pytest.approx(shift.max(), rel=1e-3),
        )
    assert sorted(takes) == assert_sound(output / "merged" / embodiment)
    openpi = read_json(output / f"stats/{embodiment}/norm_stats.json")["norm_stats"]
    openvla = read_json(output / f"stats/{embodiment}/dataset_statistics.json")[embodiment]
    assert openpi["actions"]["q99"] == openvla["action"]["q99"] == stats["action"]["q99"]
    assert (openpi["state"]["std"], openvla["num_transitions"]) == (
        stats[STATE]["std"],
        len(rows_of(train)["index"]),
    )


def test_items_are_slices_of_the_source_and_cover_every_observation(built):
    groups = validation_datasets(built[0])
    assert {group: sorted(sets) for group, sets in groups.items()} == {
        "new": ["arm"],
        "seen": ["arm", "sim"],
    }
    for dataset in (WindowDataset(built[0] / "training/train/arm"), groups["new"]["arm"]):
        seen = [assert_item(dataset, item) for item in dataset]
        assert seen == [tuple(state[:2]) for state in rows_of(dataset.path)[STATE]]
        last = episodes_of(dataset.path)[-1]
        assert (dataset[-1]["episode_hash"], [dataset[-1]["task"]]) == (
            last["episode_hash"],
            last["tasks"],
        )


def test_a_batch_holds_the_same_items_as_indexing(built):
    dataset = WindowDataset(built[0] / "training/train/arm")
    scattered = np.random.default_rng(0).integers(len(dataset), size=25)
    for indices in (scattered, range(len(dataset)), [3, -1, 3, 0], []):
        batch = dataset.__getitems__(indices)
        np.testing.assert_equal(batch, [dataset[index] for index in indices])
        for item in batch:
            assert_item(dataset, item)
    one, twin = dataset.__getitems__([3, 3])
    assert not np.shares_memory(one[FRONT], twin[FRONT])
    with pytest.raises(IndexError):
        dataset.__getitems__([0, len(dataset)])


def test_a_batch_does_not_bypass_a_subclass(built):
    class Tagged(WindowDataset):
        def __getitem__(self, index):
            return super().__getitem__(index) | {"tag": index}

    batch = Tagged(built[0] / "training/train/arm").__getitems__([4, 2])
    assert [item["tag"] for item in batch] == [4, 2]


def test_threads_share_a_dataset_and_no_video_stays_open(built):
    dataset, before = WindowDataset(built[0] / "training/train/arm"), psutil.Process().open_files()
    batches = np.random.default_rng(0).integers(len(dataset), size=(12, 5))
    with ThreadPoolExecutor(4) as pool:
        read = list(pool.map(dataset.__getitems__, batches))
    np.testing.assert_equal(read, [[dataset[index] for index in batch] for batch in batches])
    opened = set(psutil.Process().open_files()) - set(before)
    assert not [file for file in opened if file.path.endswith(".mp4")]


def _read_all(dataset, results):
    items = dataset.__getitems__(range(len(dataset)))
    results.put([assert_item(dataset, item) for item in items])


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_read_after_the_parent_has(built, method):
    dataset, context = (
        WindowDataset(built[0] / "training/valid/new/arm"),
        multiprocessing.get_context(method),
    )
    expected, results = [assert_item(dataset, item) for item in dataset], context.Queue()
    workers = [
        context.Process(target=_read_all, args=(dataset, results), daemon=is_daemon)
        for is_daemon in (False, True)
    ]
    for worker in workers:
        worker.start()
    assert [results.get(timeout=120) for _ in workers] == [expected] * 2
    for worker in workers:
        worker.join()


def test_the_example_runs_without_dagster_or_torch(built):
    example = Path(__file__).parents[2] / "examples/train_linear.py"
    done = subprocess.run(
        [sys.executable, "-X", "importtime", example, built[0], "arm"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert [line.split(":")[0] for line in done.stdout.splitlines()] == ["train", "new", "seen"]
    assert not {"dagster", "torch"} & {
        line.split("|")[-1].strip() for line in done.stderr.splitlines()
    }


def test_a_copy_opens_by_itself_but_not_without_stats(built, tmp_path):
    copy = shutil.copytree(built[0] / "training/valid/new/arm", tmp_path / "copy")
    assert assert_item(WindowDataset(copy), WindowDataset(copy)[0]) == (4, 0)
    (copy / "meta/stats.json").unlink()
    with pytest.raises(GateClosed, match=r"stats\.json was changed or removed"):
        WindowDataset(copy)
    (copy / ".robomill.json").unlink()
    for folder in (copy, built[0] / "merged/arm"):
        with pytest.raises(GateClosed, match="has no"):
            WindowDataset(folder)


def test_each_validation_episode_has_its_video(built):
    episodes = episodes_of(built[0] / "training/valid/new/arm")
    folder = built[0] / "videos/new/arm"
    assert sorted(path.stem for path in folder.iterdir()) == sorted(
        e["episode_hash"] for e in episodes
    )
    for take, episode in zip((4, 8), episodes, strict=True):
        path = folder / f"{episode['episode_hash']}.mp4"
        for side in (slice(0, 80), slice(80, 160)):
            assert [marks.read_picture(p[:, side]) for p in decode(path)[1]] == [
                (take, f) for f in range(episode["length"])
            ]
        with av.open(str(path)) as container:
            assert (container.streams.video[0].codec.name, container.streams.video[0].pix_fmt) == (
                "h264",
                "yuv420p",
            )


def test_a_browser_plays_the_videos(built, page):
    page.goto(next(built[0].glob("videos/new/arm/*.mp4")).as_uri())
    page.wait_for_function("document.querySelector('video').readyState >= 2")
    assert page.evaluate("document.querySelector('video').videoWidth") == 160


@pytest.mark.slow
def test_limits_apply_and_stale_outputs_go(recorded):
    output = recorded / "build"
    run_steps(settings_of(recorded))
    (output / "videos/new/arm/mine.mp4").write_text("mine")
    fewer = {"valid_datasets": {"new": GROUPS["new"]}, "hold_out_source_splits": False}
    run_steps(settings_of(recorded, **fewer, videos={"max_frames": 3, "max_episodes": 1}))
    last = episodes_of(output / "training/valid/new/arm")[-1]["episode_hash"]
    assert sorted(path.stem for path in output.glob("videos/*/*/*")) == [last, "mine"]
    assert len(decode(output / f"videos/new/arm/{last}.mp4")[1]) == 3
    assert list(validation_datasets(output)) == ["new"]


def test_the_frame_cache_gives_the_same_items_and_states_its_size_first(recorded):
    with pytest.raises(SettingsError, match=r"take 0\.000"):
        run_steps(settings_of(recorded, frame_cache={"image_size": [24, 40], "max_gb": 1e-6}))
    run_steps(settings_of(recorded, frame_cache={"image_size": [24, 40]}))
    folder = recorded / "build/training/valid/new/arm"
    cached, decoded = WindowDataset(folder), list(WindowDataset(folder, use_frame_cache=False))
    for videos in list(recorded.glob("build/**/new/arm/videos")):
        shutil.rmtree(videos)
    for item, expected in zip(cached, decoded, strict=True):
        assert item[FRONT].shape == (2, 24, 40, 3)
        np.testing.assert_equal(item, expected)
    np.testing.assert_equal(cached.__getitems__([5, 0]), [decoded[5], decoded[0]])


def test_short_episodes_are_reported(recorded):
    run = run_project(recorded, valid_datasets={}, windows={"pad_after": "diffusion_policy"})
    check = run.checks["training/train/arm", "window_coverage"]
    assert (run.success, check.passed, check.metadata["episodes_without_window"].value) == (
        True,
        False,
        [4],
    )


def _own_stats(monkeypatch):
    monkeypatch.setattr(train_stage, "LeRobotWriter", lambda *given: LeRobotWriter(*given[:3]))


def _leak(monkeypatch):
    def with_the_first(selection, sides):
        return whole_plan(selection, {side: sorted({*own, 0}) for side, own in sides.items()})

    monkeypatch.setattr(train_stage, "whole_plan", with_the_first)


def _wrong_scale(monkeypatch):
    monkeypatch.setattr(Normalizer, "normalize", lambda _, values: values * 9)


@pytest.mark.parametrize(
    ("sabotage", "check"),
    [(_own_stats, "training_stats"), (_leak, "no_leakage"), (_wrong_scale, "normalized_actions")],
)
@pytest.mark.varied
def test_the_training_checks_can_fail_and_then_nothing_is_written(
    recorded, monkeypatch, sabotage, check
):
    sabotage(monkeypatch)
    run = run_project(recorded)
    assert {name for _, name in run.failed_checks} == {check}
    assert not list(recorded.glob("build/training/*")) + list(recorded.glob("build/stats/*"))


def test_duplicates_stay_together_or_are_dropped(tmp_path):
    shutil.copytree(write_lerobot(tmp_path / "a", cameras=()), tmp_path / "b")
    for choice, copies in (("keep", 2), ("drop", 1)):
        run_steps(
            write_settings(
                tmp_path,
                {"a": "a", "b": "b"},
                valid_datasets={"default": {"fraction": 0.4}},
                on_duplicate=choice,
            )
        )
        takes = assert_sound(tmp_path / "build/training/train/default")
        assert {takes.count(take) for take in takes} == {copies}
        assert "duplicate-episode" in json.dumps(read_json(tmp_path / "build/report/report.json"))


def test_items_hold_further_columns_on_request(tmp_path):
    def more(_, values):
        values["next.reward"] = values["frame_index"] / 10
        values["goal"] = values[STATE][:, :2] * 2
        values["phase"] = np.array(["reach", "grasp"])[values["frame_index"] // 3]

    write_lerobot(tmp_path / "a", [6], cameras=(), columns=more)
    run_steps(write_settings(tmp_path, {"a": "a"}, windows={"horizon": 4}))
    folder = tmp_path / "build/training/train/default"
    item = WindowDataset(folder, columns=["goal", "next.reward", "phase"])[4]
    assert item["next.reward"].tolist() == [[0.3], [0.4], [0.5], [0.5]]
    assert item["goal"].tolist() == [[2, 6], [2, 8], [2, 10], [2, 10]]
    assert (item["phase"], item["goal_is_pad"].tolist()) == (["grasp"] * 4, [0, 0, 0, 1])
    assert "goal" not in WindowDataset(folder)[4]
    with pytest.raises(SettingsError, match=r"has no reward.*next\.reward"):
        WindowDataset(folder, columns=["reward"])


def test_a_batch_holds_depth_in_its_recorded_unit(tmp_path):
    depths = np.broadcast_to(500 + 100 * np.arange(9, dtype="u2")[:, None, None], (9, 32, 48))
    with h5py.File(write_aloha(tmp_path / "a/episode_0.hdf5", 1), "r+") as file:
        file["observations/images/depth"] = depths
    run_steps(write_settings(tmp_path, {"a": {"path": "a", "fps": 30}}))
    batch = WindowDataset(tmp_path / "build/training/train/default").__getitems__([5, 0])
    shown = np.array([item["observation.images.depth"] for item in batch])
    assert shown.dtype == np.float32
    np.testing.assert_allclose(shown, depths[[[4, 5], [0, 0]]][..., None], atol=2)
