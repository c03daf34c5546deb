import multiprocessing
import pickle

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import robomill
from robomill import FaultyEpisode, StoreError
from robomill.store.buckets import lazy_copy, ranges
from tests.kit import logs, marks, recorders
from tests.kit.every_format import WRITERS
from tests.kit.formats import write_aloha, write_replay_buffer, write_rlds
from tests.kit.lerobot import FRONT, WRIST, write_lerobot
from tests.sources.test_bag_parts import NAMES, write_parts


@pytest.fixture(autouse=True)
def _with_small_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(lazy_copy, "_FEWEST_BYTES", 64)
    monkeypatch.setattr(ranges, "_CHUNK_BYTES", 2**14)


def opened(store, folder, **options):
    store.upload(folder, "in")
    return robomill.open(f"{store.url}/in", **options)


def held_whole(episodes, folder, pattern="**/*.mp4"):
    (copy,) = episodes._scratch.path.glob(".robomill/remote/in/files/*/in")
    names = sorted(file.relative_to(folder) for file in folder.glob(pattern))
    return [str(n) for n in names if (copy / n).read_bytes() == (folder / n).read_bytes()]


def content(episode):
    return episode.id, episode.columns, [list(episode.pictures(own)) for own in episode.cameras]


@pytest.mark.parametrize("version", ["v3.0", "v2.1"])
def test_only_the_videos_of_the_episode_that_is_asked_for_are_fetched(store, tmp_path, version):
    folder = write_lerobot(tmp_path / "a", [6, 9, 7], version=version, codec="h264_b_frames")
    episodes, local = opened(store, folder), robomill.open(folder)
    assert (len(episodes), held_whole(episodes, folder)) == (3, [])
    np.testing.assert_equal(content(episodes[2]), content(local[2]))
    last = "file-001.mp4" if version == "v3.0" else "episode_000002.mp4"
    assert [name.endswith(last) for name in held_whole(episodes, folder)] == [True, True]
    np.testing.assert_equal(episodes[1:].windows()[3], local[1:].windows()[3])
    assert len(store.taken("LIST")) == 1


def test_a_camera_that_is_not_chosen_is_not_fetched(store, tmp_path):
    folder = write_lerobot(tmp_path / "a", [6])
    episodes = opened(store, folder, cameras={"top": WRIST})
    assert len(episodes[0].cameras) == 1
    assert [WRIST in name for name in held_whole(episodes, folder)] == [True]


def test_images_among_the_rows_are_fetched_with_their_episode(store, tmp_path):
    def noisy(episode, frames):
        return frames ^ np.random.default_rng(episode).integers(0, 8, frames.shape, np.uint8)

    folder = write_lerobot(tmp_path / "a", [20, 21], per_file=1, codec="png", pictures=noisy)
    episodes = opened(store, folder)
    assert held_whole(episodes, folder, "data/*/*") == []
    np.testing.assert_equal(content(episodes[1]), content(robomill.open(folder)[1]))
    assert held_whole(episodes, folder, "data/*/*") == ["data/chunk-000/file-001.parquet"]


def _overlap(folder):
    (file,) = folder.glob("meta/episodes/*/*")
    table, key = pq.read_table(file), f"videos/{FRONT}/from_timestamp"
    pq.write_table(table.drop_columns(key).append_column(key, pa.array([0.0] * 3)), file)


def _cut(pattern, size):
    def damage(folder):
        file = min(folder.glob(pattern))
        file.write_bytes(file.read_bytes()[:size])

    return damage


def _unlisted(folder):
    (file,) = folder.glob("meta/episodes/*/*")
    pq.write_table(pq.read_table(file)[:2], file)


def _outcomes(open_it):
    def outcome(call):
        try:
            return call()
        except FaultyEpisode as error:
            return [(f.code, f.episode, f.problem) for f in error.findings]

    found = outcome(open_it)
    if isinstance(found, list):
        return [found]
    return [outcome(lambda at=at: found[at].id) for at in range(len(found))]


@pytest.mark.parametrize(
    "damage", [_overlap, _unlisted, _cut("videos/*/*/*", -200), _cut("data/*/*", -9)]
)
def test_the_findings_are_those_of_the_folder(store, tmp_path, damage):
    damage(folder := write_lerobot(tmp_path / "in", [6, 9, 7]))
    local = _outcomes(lambda: robomill.open(folder))
    assert _outcomes(lambda: opened(store, folder)) == local
    assert any(isinstance(outcome, list) for outcome in local)


def test_a_video_that_was_replaced_since_is_refused(store, tmp_path):
    episodes = opened(store, write_lerobot(tmp_path / "a", [6]))
    video = next(key for key in store.keys("in") if key.endswith(".mp4"))
    store.put(video, store.get(video)[::-1])
    for read in (list, robomill.Episodes.windows):
        with pytest.raises(StoreError, match="has changed"):
            read(episodes)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_worker_fetches_for_all_and_the_copy_goes_with_its_last_user(store, tmp_path):
    episodes = opened(store, write_lerobot(tmp_path / "a", [6, 9]))
    worker = multiprocessing.get_context("fork").Process(target=lambda: episodes[0], daemon=True)
    worker.start()
    worker.join(60)
    store.taken()
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(episodes))[1].action, marks.actions(2, 9)
    )
    assert (worker.exitcode, store.calls) == (0, [])
    copy, images = episodes._scratch.path, episodes[1].cameras[FRONT]
    episodes = None
    assert [marks.read_picture(image) for image in images()] == [(2, n) for n in range(9)]
    del images
    assert not copy.exists()


def _each(write):
    return lambda folder: [write(folder, take) for take in (1, 2)]


def _home_made(folder, take):
    recorders.write_table(folder / f"{take}/a.csv", {"action": marks.actions(take, 4)[:, 0]})
    recorders.write_pictures(folder / f"{take}/top", take, 4)


@pytest.mark.parametrize(
    ("write", "of_the_first"),
    [
        (_each(lambda at, n: write_aloha(at / f"episode_{n}.hdf5", n, 30)), "episode_1.hdf5"),
        (_each(lambda at, n: logs.write_ros2(at / f"episode_{n}.mcap", n, 9)), "episode_1.mcap"),
        (_each(_home_made), "1/top/*"),
        (lambda at: write_rlds(at / "a", {"train": {1: 3}, "val": {2: 3}}), "a/*train*"),
        (lambda at: write_replay_buffer(at / "a", [9, 7], compressors=None), "a/data/img/0*"),
    ],
    ids=["HDF5", "MCAP", "images", "RLDS", "Zarr"],
)
def test_of_any_format_only_the_episode_is_fetched(
    store, tmp_path, monkeypatch, write, of_the_first
):
    monkeypatch.setattr(lazy_copy, "_FEWEST_BYTES", 512)
    write(folder := tmp_path / "a")
    episodes, local = opened(store, folder, fps=30), robomill.open(folder, fps=30)
    np.testing.assert_equal(content(episodes[1]), content(local[1]))
    assert held_whole(episodes, folder, of_the_first) == []
    np.testing.assert_equal(content(episodes[0]), content(local[0]))
    assert held_whole(episodes, folder, of_the_first) != []


@pytest.mark.parametrize(
    "kind", ["LIBERO", "DROID", "RoboTwin", "real robot", "EgoVerse", "JSON log"]
)
@pytest.mark.varied
def test_a_recording_gives_from_a_bucket_what_it_gives_from_a_disk(
    store, tmp_path, monkeypatch, kind
):
    monkeypatch.setattr(lazy_copy, "_FEWEST_BYTES", 512)
    monkeypatch.setattr(lazy_copy, "_FREE_REQUESTS", 1000)
    (folder := tmp_path / "in").mkdir()
    WRITERS[kind](folder)
    (folder / "notes.txt").write_text("A lone file is fetched at once.")
    options = {"action_range": (-9, 9)}
    assert list(opened(store, folder, **options)) == list(robomill.open(folder, **options)) != []


def test_the_episodes_that_share_an_hdf5_file_are_counted_before_it_is_fetched(store, tmp_path):
    for take in (1, 2):
        with h5py.File(write_aloha(tmp_path / f"a/{take}.hdf5", take, 30), "a") as file:
            file["episode_ends"] = [10, 30]
    episodes = opened(store, tmp_path / "a")
    assert (len(episodes), held_whole(episodes, tmp_path / "a", "*")) == (4, [])
    assert [len(episode) for episode in episodes] == [10, 20, 10, 20]


def test_a_file_whose_outline_is_scattered_is_fetched_whole(store, tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_copy, "_FEWEST_BYTES", 2**12)
    for take in (1, 2):
        with h5py.File(write_aloha(tmp_path / f"a/{take}.hdf5", take, 3), "a") as file:
            file.update({f"group{n}/values": np.zeros((3, 200)) for n in range(60)})
    assert len(held_whole(opened(store, tmp_path / "a"), tmp_path / "a", "*")) == 2


@pytest.mark.parametrize("name", [NAMES[1], *NAMES[-2:]])
def test_one_part_of_a_log_stands_for_its_whole_take(store, tmp_path, name):
    second = write_parts(tmp_path / "a", name)[1]
    store.upload(tmp_path / "a", "in")
    (episode,) = robomill.open(f"{store.url}/in/{second.name}", fps=30)
    assert episode.state[:, 1].tolist() == list(range(18))


def test_a_bracket_that_was_taken_for_a_wildcard_is_named(store, tmp_path):
    store.upload(write_lerobot(tmp_path / "a", [5], cameras=()), "take[1]")
    with pytest.raises(robomill.SettingsError, match="for a literal one"):
        robomill.open(f"{store.url}/take[1]")
    assert len(robomill.open(f"{store.url}/take[[]1]")[0]) == 5
