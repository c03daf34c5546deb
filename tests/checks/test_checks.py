import json
import random
import shutil

import numpy as np
import pytest

from tests.kit import marks
from tests.kit.lerobot import (
    FRONT,
    STATE,
    WRIST,
    cut_footer,
    edit_episodes,
    edit_info,
    move_span,
    video_file,
    write_lerobot,
    write_video,
)
from tests.kit.oracle import assert_sound, episodes_of, read_json, rows_of


def _gap(values, frame):
    values["timestamp"][frame:] += 0.2


def _swap(values, frame):
    values["timestamp"][[frame, frame + 1]] = values["timestamp"][[frame + 1, frame]]


def _put(key, value):
    def put(values, frame):
        values[key][frame] = value

    return put


def _jitter(values, frame):
    values["timestamp"][frame] += 0.004


ROW_FAULTS = {
    "timestamp-gap": _gap,
    "timestamp-order": _swap,
    "timestamp-jitter": _jitter,
    "frame-index": _put("frame_index", 0),
    "row-range": _put("index", 999),
    "action-out-of-range": _put("action", -1.001),
    "action-not-finite": _put("action", np.nan),
    "not-finite": _put(STATE, np.inf),
    "task-dangling": _put("task_index", 7),
}


def _assert_named_and_quarantined(check, merge, source, count, code, bad):
    found = check(source)
    assert {episode for _, episode in found} == set(bad)
    assert code in {name for name, _ in found}
    merged = merge(source, "--on-invalid", "quarantine")
    assert assert_sound(merged) == [episode + 1 for episode in range(count) if episode not in bad]
    report = read_json(merged.with_name("merged.report") / "report.json")
    assert {item["episode"] for item in report["quarantined"]} == set(bad)
    assert "re-encoded" not in json.dumps(report)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("code", ROW_FAULTS)
@pytest.mark.varied
def test_a_fault_in_the_rows_names_its_episode(tmp_path, check, merge, code, seed):
    chance = random.Random(f"{code}{seed}")
    lengths = [chance.randint(6, 14) for _ in range(5)]
    bad = chance.randrange(5)
    frame = chance.randint(1, lengths[bad] - 2)
    source = write_lerobot(
        tmp_path / "a", lengths, cameras=[FRONT], per_file=chance.randint(1, 5),
        columns=lambda episode, values: episode == bad and ROW_FAULTS[code](values, frame),
    )  # fmt: skip
    _assert_named_and_quarantined(check, merge, source, 5, code, [bad])


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    "fault",
    [
        "wrong file",
        "shift",
        "not reset",
        "missing",
        "pointer",
        "short",
        "truncated",
        "no footer",
        "long span",
        "length",
        "rate",
        "size",
    ],
)
@pytest.mark.varied
def test_a_fault_in_the_files_names_its_episodes(tmp_path, check, merge, fault, seed):
    chance = random.Random(f"{fault}{seed}")
    lengths = [10] * 6 if seed == 0 else [chance.randint(10, 16) for _ in range(6)]
    episode = chance.randrange(2 if fault == "not reset" else 0, 6)
    file = episode // 2
    bad, pair = [episode], [2 * file, 2 * file + 1]
    surplus = 4 * (fault == "long span")
    source = write_lerobot(
        tmp_path / "a", lengths, cameras=[FRONT],
        pictures=lambda e, frames: marks.pictures(e + 1, len(frames) + surplus * (e == episode)),
    )  # fmt: skip
    video, clips = video_file(source, file), [marks.pictures(e + 1, lengths[e]) for e in pair]
    code = "video-span"
    if fault == "wrong file":
        move_span(source, episode, file=(file + chance.choice([1, 2])) % 3)
    elif fault == "shift":
        move_span(source, episode, frames=chance.choice([-3, -2, -1, 1, 2, 3]))
    elif fault == "not reset":
        bad = pair
        for member in pair:
            move_span(source, member, frames=sum(lengths[: 2 * file]))
    elif fault == "missing":
        code, bad = "video-missing", pair
        video.unlink()
    elif fault == "pointer":
        code, bad = "lfs-pointer", pair
        video.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n")
    elif fault == "short":
        code, bad = "video-overrun", pair[1:]
        write_video(video, [clips[0], clips[1][:-3]])
    elif fault == "truncated":
        code, bad = "video-truncated", pair[1:]
        write_video(video, clips, options={"movflags": "faststart"})
        video.write_bytes(video.read_bytes()[:-20])
    elif fault == "no footer":
        code, bad = "file-truncated", pair
        cut_footer(source / f"data/chunk-000/file-{file:03d}.parquet")
    elif fault == "length":
        code = "length-mismatch"
        edit_episodes(source, lambda rows: rows[episode].update(length=lengths[episode] - 1))
    elif fault == "rate":
        code, bad = "video-rate", pair
        write_video(video, clips, fps=25)
    elif fault == "size":
        code, bad = "video-size", pair
        write_video(video, [marks.pictures(e + 1, lengths[e], (96, 160)) for e in pair])
    if fault in ("wrong file", "shift", "not reset"):
        code = min(check(source))[0]
        assert code in ("video-overlap", "video-overrun", "video-shifted")
    _assert_named_and_quarantined(check, merge, source, 6, code, bad)


def test_where_the_layout_does_not_tell_both_rivals_are_named(tmp_path, check):
    source = write_lerobot(tmp_path / "a", [10] * 4, per_file=4, cameras=[FRONT])
    edit_episodes(source, lambda rows: (rows.pop(3), rows.pop(0)))
    move_span(source, 1, frames=-10)
    assert {e for code, e in check(source) if code == "video-overlap"} == {1, 2}


def test_all_faults_are_listed(tmp_path, check):
    faults = {0: _gap, 1: ROW_FAULTS["frame-index"], 3: ROW_FAULTS["action-out-of-range"]}
    source = write_lerobot(
        tmp_path / "a", columns=lambda e, values: e in faults and faults[e](values, 3)
    )
    video_file(source, 1, WRIST).unlink()
    assert check(source) == {
        ("timestamp-gap", 0),
        ("frame-index", 1),
        ("action-out-of-range", 3),
        ("video-missing", 2),
        ("video-missing", 3),
    }


def test_healthy_data_gives_no_finding(tmp_path, check, merge):
    source = write_lerobot(tmp_path / "a", [40, 50, 45])
    for path in (source, merge(source)):
        assert check(path, "--deep") | check(path, "--deep", severity="warning") == set()


def test_jitter_has_two_remedies(tmp_path, check, merge):
    source = write_lerobot(tmp_path / "a", [8], columns=lambda _, values: _jitter(values, 3))
    assert check(source, "--set", "timestamp_tolerance=0.003") == {("timestamp-jitter", 0)}
    assert_sound(merge(source, "--set", "timestamp_tolerance=0.005"))
    assert_sound(merge(source, "--retime", name="retimed"))


def test_bounds_hold_per_dimension_and_allow_for_float32(tmp_path, check):
    def at_the_bound(_, values):
        values["action"][:] = np.float32([0.1, -0.1, 5])

    source = write_lerobot(tmp_path / "a", [5], cameras=(), columns=at_the_bound)
    assert check(source, "--set", "action_range=[[0, 0.1], [-0.1, 0], [0, 5]]") == set()
    assert check(source, "--set", "action_range=[[0, 5], [-0.1, 0], [0, 0.1]]") == {
        ("action-out-of-range", 0)
    }
    assert check(source, "--set", "action_range=[[0, 5], [-1, 0]]") == {("setting-wrong", None)}


def test_data_without_an_action_does_not_pass(tmp_path, check):
    source = write_lerobot(
        tmp_path / "a", [5], columns=lambda _, v: v.update({"action.arm": v.pop("action")})
    )
    assert check(source) == {("setting-needed", None)}
    assert check(source, "--action", "action.arm") == set()


def test_what_is_recomputed_only_warns(tmp_path, check):
    source = write_lerobot(tmp_path / "a", [200, 200], cameras=(), tasks=[" | ", "pick"])
    edit_info(source, lambda info: info.update(total_frames=7))
    actions = rows_of(source)["action"]
    stats = {name: getattr(actions, name)(axis=0).tolist() for name in ("min", "max", "mean")}
    for stored, code in (
        ({"max": [0.1] * 3}, "stats-stale"),
        ({"q01": [-0.2] * 3, "q99": [0.2] * 3}, "stats-averaged"),
    ):
        (source / "meta/stats.json").write_text(json.dumps({"action": stats | stored}))
        assert check(source) == set()
        assert check(source, severity="warning") == {
            ("totals-wrong", None),
            (code, None),
            ("task-blank", 0),
        }


def test_gaps_and_unlisted_episodes(tmp_path, check):
    source = write_lerobot(tmp_path / "a", cameras=(), per_file=1)
    edit_episodes(source, lambda rows: rows.pop(1))
    assert check(source) == {("episode-unlisted", 1)}
    (source / "data/chunk-000/file-001.parquet").unlink()
    assert check(source) == set()
    assert ("episode-gap", None) in check(source, severity="warning")


def test_comparisons_between_sources(tmp_path, check):
    def spaced(order, scale=1):
        def change(_, values):
            values[STATE] = ((values[STATE][:, 2:3] + [0, 10, 20]) * scale)[:, order]
            values["action"][:, 2] = 0.5

        return change

    options = {"cameras": (), "lengths": [40, 40]}
    write_lerobot(tmp_path / "in/a", columns=spaced([0, 1, 2]), **options)
    write_lerobot(tmp_path / "in/b", first_take=5, columns=spaced([0, 2, 1]), **options)
    write_lerobot(
        tmp_path / "in/c", first_take=9, columns=spaced([0, 1, 2], 57), names="abc", **options
    )
    shutil.copytree(tmp_path / "in/a", tmp_path / "in/d")
    assert check(tmp_path / "in", severity="warning") == {
        *(
            (code, None)
            for code in (
                "joint-order-suspect",
                "scale-differs",
                "names-differ",
            )
        ),
        *(("duplicate-episode", episode) for episode in (0, 1)),
    }
    assert ("constant-dimension", None) in check(tmp_path / "in", severity="note")


def test_idle_ends_are_reported_and_cut_from_rows_and_video(tmp_path, check, merge):
    def idle(episode, values):
        if episode == 1:
            values["action"][:36], values["action"][-40:] = 0, values["action"][-40]

    source = write_lerobot(tmp_path / "a", [40, 100], columns=idle)
    assert check(source, severity="warning") == {("idle-ends", 1)}
    merged = merge(source, "--set", "trim_idle=true")
    assert_sound(merged)
    assert rows_of(merged)[STATE][40:, 1].tolist() == list(range(34, 61))
    assert "re-encoded" not in (tmp_path / "merged.report/report.json").read_text()


def test_only_the_deep_check_sees_every_bad_picture(tmp_path, check, cli):
    def spoil(episode, frames):
        if episode == 0:
            frames[:] = 0
        elif episode == 1:
            frames[3:] = frames[3]
        elif episode == 2:
            frames[5] = 0
        return frames

    source = write_lerobot(tmp_path / "a", [20] * 5, per_file=1, pictures=spoil)
    assert check(source) == {("picture-black", 0), ("picture-frozen", 1)}
    video = video_file(source, 3)
    data = bytearray(video.read_bytes())
    middle = data.index(b"moov") - 700
    data[middle : middle + 600] = b"\xff" * 600
    video.write_bytes(data)
    assert "deep" in json.loads(cli("check", source, "--json").out)["not_checked"][0]["reason"]
    assert check(source, "--deep") == {
        ("picture-black", 0),
        ("picture-frozen", 1),
        ("picture-undecodable", 3),
    }
    assert check(source, "--deep", severity="warning") == {("picture-black-briefly", 2)}


def test_quarantine_has_a_limit(tmp_path, cli, merge):
    source = write_lerobot(tmp_path / "a", columns=lambda e, values: e and _gap(values, 3))
    done = cli("merge", source, "-o", tmp_path / "out", "--on-invalid", "quarantine")
    assert (done.code, "3 of 4 episodes" in done.out) == (1, True)
    merged = merge(source, write_lerobot(tmp_path / "b", [5, 5], 9), "--on-invalid", "quarantine")
    assert [(e["source"], e["source_episode"]) for e in episodes_of(merged)] == [
        ("a", 0),
        ("b", 0),
        ("b", 1),
    ]


def test_a_recording_that_lost_its_header_fails_its_source(tmp_path, check):
    write_lerobot(tmp_path / "in/a", [5])
    (write_lerobot(tmp_path / "in/b", [5], 9) / "meta/info.json").unlink()
    assert check(tmp_path / "in") == {("unsupported-format", None)}


def test_files_as_people_save_them_read_the_same(tmp_path, merge):
    source = write_lerobot(tmp_path / "my data [1]", version="v2.1")
    for path in source.glob("meta/*"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    (source / "data/chunk-000/._episode_000000.parquet").write_bytes(b"\0\5")
    assert assert_sound(merge(source)) == [1, 2, 3, 4]


@pytest.mark.parametrize(
    "template",
    [
        "../other/{video_key}.mp4",
        "{outside}/x.mp4",
        "{video_key.__class__}",
        "{file_index:999999999d}",
    ],
)
def test_path_templates_stay_inside_the_dataset(tmp_path, check, template):
    source = write_lerobot(tmp_path / "a", [5], cameras=[FRONT])
    (tmp_path / "other").mkdir()
    shutil.copy(video_file(source, 0), tmp_path / f"other/{FRONT}.mp4")
    edit_info(
        source, lambda info: info.update(video_path=template.replace("{outside}", str(tmp_path)))
    )
    assert {code for code, _ in check(source)} in ({"path-outside"}, {"unreadable"})


def test_links_out_of_the_dataset_need_permission(tmp_path, check):
    source = write_lerobot(tmp_path / "a", [5])
    (source / "videos").rename(tmp_path / "elsewhere")
    (source / "videos").symlink_to(tmp_path / "elsewhere")
    assert check(source) == {("path-outside", None)}
    assert check(source, "--set", "follow_links=true") == set()
