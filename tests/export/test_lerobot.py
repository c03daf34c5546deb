import random

import numpy as np
import pyarrow.parquet as pq
import pytest

from robomill.ingest import videos as ingested
from robomill.writers.lerobot import stats as stats_writer
from robomill.writers.lerobot import videos
from robomill.writers.lerobot.videos import Placement
from tests.kit import marks
from tests.kit.lerobot import (
    CODECS,
    FRONT,
    STATE,
    WRIST,
    edit_info,
    video_file,
    write_lerobot,
    write_video,
)
from tests.kit.motions import run_steps
from tests.kit.oracle import (
    assert_sound,
    decode,
    episodes_of,
    read_json,
    rows_of,
    snapshot,
    tasks_of,
)
from tests.kit.running import materialize, write_settings
from tests.kit.sabotage import shift_actions


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.varied
def test_every_picture_belongs_to_its_row_in_any_layout(tmp_path, merge, seed):
    chance = random.Random(seed)
    sources, takes = [], 0
    for number in range(chance.randint(2, 4)):
        lengths = [chance.randint(1, 25) for _ in range(chance.randint(1, 5))]
        layout = {
            "version": chance.choice(["v3.0", "v3.0", "v2.1", "v2.0"]),
            "per_file": chance.randint(1, 4),
        }
        codec = chance.choice([*CODECS, "png"])
        lengths = [length + 3 * (codec in ("hevc", "h264_b_frames")) for length in lengths]
        sources.append(
            write_lerobot(tmp_path / f"s{number}", lengths, takes + 1, codec=codec, **layout)
        )
        takes += len(lengths)
    limits = {"video": chance.choice([0.002, 0.01, 200]), "data": chance.choice([0.005, 100])}
    before = [snapshot(source) for source in sources]
    merged = merge(*sources, "--video-file-mb", limits["video"], "--data-file-mb", limits["data"])
    assert assert_sound(merged) == list(range(1, takes + 1))
    assert [snapshot(source) for source in sources] == before
    files = [episode[f"videos/{FRONT}/file_index"] for episode in episodes_of(merged)]
    for file in set(files):
        assert (
            files.count(file) == 1
            or video_file(merged, file).stat().st_size <= limits["video"] * 1e6
        )
    again = merge(merged, name="again")
    assert assert_sound(again) == list(range(1, takes + 1))
    assert [e["episode_hash"] for e in episodes_of(again)] == [
        e["episode_hash"] for e in episodes_of(merged)
    ]


@pytest.mark.parametrize("codec", CODECS)
def test_packets_are_copied_not_encoded(tmp_path, merge, codec):
    source = write_lerobot(tmp_path / "a", codec=codec, per_file=4)
    copied, original = decode(video_file(merge(source), 0))[1], decode(video_file(source, 0))[1]
    assert np.array_equal(copied, original)


def test_a_cut_off_a_key_frame_is_encoded_and_reported(tmp_path, merge):
    source = write_lerobot(tmp_path / "a", [9, 9], cameras=[FRONT])
    write_video(
        video_file(source, 0),
        [[*marks.pictures(1, 9), *marks.pictures(2, 9)]],
        codec="h264_b_frames",
    )
    assert assert_sound(merge(source)) == [1, 2]
    assert "re-encoded" in (tmp_path / "merged.report/report.json").read_text()


def test_fragmented_mp4_is_copied(tmp_path, merge):
    source = write_lerobot(tmp_path / "a", [9], cameras=[FRONT])
    write_video(
        video_file(source, 0),
        [marks.pictures(1, 9)],
        options={"movflags": "frag_keyframe+empty_moov"},
    )
    assert assert_sound(merge(source)) == [1]


def test_columns_keep_shape_and_type_and_tasks_are_joined_by_text(tmp_path, merge):
    def more(episode, values):
        count = len(values["index"])
        values["touch"] = np.arange(count * 6, dtype=np.float64).reshape(count, 2, 3) + episode
        values["next.done"] = np.arange(count) == count - 1
        values["phase"] = np.array(["reach", "größe"])[np.arange(count) % 2]
        values["task_index"][2:] = 1

    first = write_lerobot(tmp_path / "a", [3], cameras=(), tasks=["wipe", "把杯子"], columns=more)
    second = write_lerobot(
        tmp_path / "b", [4], 5, cameras=(), tasks=["把杯子", "stack"], columns=more
    )
    merged = merge(first, second)
    assert_sound(merged)
    assert tasks_of(merged) == ["wipe", "wipe", "把杯子", "把杯子", "把杯子", "stack", "stack"]
    rows, features = rows_of(merged), read_json(merged / "meta/info.json")["features"]
    for key in ("touch", "next.done", "phase"):
        assert np.array_equal(
            rows[key], np.concatenate([rows_of(first)[key], rows_of(second)[key]])
        )
    assert (features["touch"]["shape"], features["next.done"]["dtype"]) == ([2, 3], "bool")
    assert [(e["source"], e["source_episode"]) for e in episodes_of(merged)] == [("a", 0), ("b", 0)]


def test_float32_and_float64_merge_without_loss(tmp_path, merge):
    def wide(_, values):
        values["action"] = values["action"].astype(np.float64) + 1e-12

    second = write_lerobot(tmp_path / "b", [5], 9, cameras=(), columns=wide)
    merged = merge(write_lerobot(tmp_path / "a", [5], cameras=()), second)
    assert np.array_equal(rows_of(merged)["action"][5:], rows_of(second)["action"])


def test_data_files_stay_under_their_limit(tmp_path, merge):
    merged = merge(write_lerobot(tmp_path / "a", [150] * 12, cameras=()), "--data-file-mb", 0.04)
    sizes = [path.stat().st_size for path in merged.glob("data/*/*")]
    assert len(sizes) > 2
    assert max(sizes) <= 40_000
    assert_sound(merged)


@pytest.mark.parametrize(
    ("other", "words"),
    [
        (
            {"cameras": ["observation.images.top", WRIST]},
            ["observation.images.top", FRONT, "--set 'friday.rename="],
        ),
        ({"cameras": [FRONT]}, [WRIST, "drop"]),
        ({"fps": 15}, ["15 fps", "30 fps", "--resample 15"]),
        ({"size": (96, 160)}, ["[96, 160]", "--image-size"]),
        ({"names": ("y", "x", "z")}, ["joint-order", "names"]),
        ({"columns": lambda _, v: v.update({STATE: v[STATE][:, :3]})}, [STATE, "[3]"]),
    ],
)
def test_a_mismatch_names_feature_sources_and_setting(tmp_path, cli, other, words):
    sources = (
        write_lerobot(tmp_path / "monday", [5]),
        write_lerobot(tmp_path / "friday", [5], 7, **other),
    )
    done = cli("merge", *sources, "-o", tmp_path / "out", "--on-invalid", "quarantine")
    assert done.code == 1
    assert all(word in done.out for word in ["monday", "friday", *words])
    assert not (tmp_path / "out").exists()
    assert not read_json(tmp_path / "out.report/report.json")["passed"]


def test_unlike_cameras_within_one_source_get_one_drop(tmp_path):
    write_lerobot(tmp_path / "in/a", [5], cameras=[FRONT, "observation.images.left"])
    write_lerobot(tmp_path / "in/b", [5], 7, cameras=[FRONT, WRIST])
    settings = write_settings(tmp_path, {"lab": "in/*"})
    materialize(settings)
    findings = read_json(tmp_path / "build/report/report.json")["findings"]
    (remedy,) = (f["remedy"] for f in findings if f["code"] == "feature-mismatch")
    assert f"`drop: [{WRIST}, observation.images.left]`." in remedy


def test_settings_reconcile_unlike_sources(tmp_path):
    def other_robot(_, values):
        values["action"] = values["action"][:, [1, 0, 2]] * 50 + 50
        values["effort"] = values["action"]

    write_lerobot(tmp_path / "a", [9, 12], fps=15)
    unlike = {"cameras": ["observation.images.top", WRIST], "size": (96, 160), "names": "yxz"}
    write_lerobot(tmp_path / "b", [10, 7, 13], 5, columns=other_robot, **unlike)
    second = {"path": "b", "action_range": [0, 100], "drop": ["effort"], "exclude_episodes": [1]}
    second |= {"rename": {"observation.images.top": FRONT}, "names": {"action": list("xyz")}}
    common = {"embodiments": {"default": {"fps": 15, "image_size": marks.SIZE}}}
    assert not materialize(write_settings(tmp_path, {"a": "a", "b": second}, **common)).success
    assert "range-mismatch" in (tmp_path / "build/report/report.json").read_text()
    run_steps(
        write_settings(tmp_path, {"a": "a", "b": second | {"rescale_actions": True}}, **common)
    )
    merged = tmp_path / "build/merged/default"
    assert assert_sound(merged) == [1, 2, 5, 7]
    np.testing.assert_allclose(rows_of(merged)["action"][-7:], marks.actions(7, 13)[::2], atol=1e-6)
    notes = " ".join(read_json(tmp_path / "build/report/report.json")["sources"]["b"]["notes"])
    assert all(
        word in notes
        for word in ("effort", "Left out 1 episode", "Resampled", "resized", "rescaled")
    )


def test_a_fractional_rate_is_kept(tmp_path, merge):
    merged = merge(write_lerobot(tmp_path / "a", fps=29.97))
    assert read_json(merged / "meta/info.json")["fps"] == 29.97
    assert_sound(merged)


def test_odd_picture_sizes_are_kept(tmp_path, merge):
    merged = merge(write_lerobot(tmp_path / "a", [6], codec="png", size=(47, 81)))
    assert_sound(merged)
    assert decode(video_file(merged, 0))[1][0].shape == (47, 81, 3)


def test_camera_stats_are_those_of_the_pictures(tmp_path, merge):
    flat = write_lerobot(tmp_path / "a", [6], pictures=lambda _, f: np.full_like(f, (200, 100, 50)))
    stats = read_json(merge(flat) / "meta/stats.json")[FRONT]
    np.testing.assert_allclose(np.ravel(stats["mean"]), np.array([200, 100, 50]) / 255, atol=0.02)


def test_home_made_writers_are_read_with_notes(tmp_path, merge, check):
    def sloppy(_, values):
        del values["frame_index"], values["index"]
        values["timestamp"] = values["timestamp"].astype(np.float64) + 1.7e9
        values[STATE] = values[STATE].astype(np.float64)

    def misdeclare(info):
        info["features"][STATE]["dtype"] = "float32"
        info["features"][FRONT]["shape"] = [3, *marks.SIZE]

    source = write_lerobot(tmp_path / "a", columns=sloppy)
    edit_info(source, misdeclare)
    noted = {code for code, _ in check(source, severity="note")}
    assert noted == {"column-missing", "timestamp-offset", "metadata-differs"}
    assert assert_sound(merge(source)) == [1, 2, 3, 4]


def test_bytes_columns_are_dropped_and_reported(tmp_path, merge):
    source = write_lerobot(
        tmp_path / "a",
        [5],
        cameras=(),
        columns=lambda _, v: v.update(blob=np.array([b"\x80\x04"] * 5)),
    )
    assert "blob" not in pq.read_schema(next(merge(source).glob("data/*/*"))).names
    assert "Dropped blob" in (tmp_path / "merged.report/report.json").read_text()


def _shift_offsets(monkeypatch):
    monkeypatch.setattr(videos, "Placement", lambda file, _: Placement(file, 0))


def _swap_clips(monkeypatch):
    real = ingested.join_clips
    monkeypatch.setattr(ingested, "join_clips", lambda clips, *a: real(clips[::-1], *a)[::-1])


def _swap_stats(monkeypatch):
    real = stats_writer.per_episode
    monkeypatch.setattr(
        stats_writer, "per_episode", lambda values, n: real(values[:, ::-1].copy(), n)
    )


@pytest.mark.parametrize("sabotage", [_shift_offsets, _swap_clips, shift_actions, _swap_stats])
@pytest.mark.varied
def test_a_faulty_merge_is_caught_and_the_old_output_stays(tmp_path, monkeypatch, sabotage):
    write_lerobot(tmp_path / "in/a", [8, 8])
    settings = write_settings(tmp_path, {"a": "in/*"})
    run_steps(settings)
    before = snapshot(tmp_path / "build/merged")
    write_lerobot(tmp_path / "in/b", [8, 8], 5)
    sabotage(monkeypatch)
    run = materialize(settings)
    assert run.failed_checks == {("merged/default", "valid_frame_indices")}
    assert snapshot(tmp_path / "build/merged") == before
    assert "out of date" in materialize(settings, "splits").failures


def test_merge_overwrites_only_its_own_output(tmp_path, cli, merge):
    source = write_lerobot(tmp_path / "a", [5])
    merged = merge(source)
    assert assert_sound(merge(source, write_lerobot(tmp_path / "b", [5], 7))) == [1, 7]
    (merged / "notes.txt").write_text("mine")
    for target, cause in (
        (merged, "notes.txt"),
        (source / "out", "inside the source"),
        (tmp_path, "holds the source"),
    ):
        done = cli("merge", source, "-o", target)
        assert (done.code, cause in done.err) == (2, True)
    assert (merged / "notes.txt").read_text() == "mine"
    assert cli("merge", source, source, "-o", tmp_path / "twice").code == 2
