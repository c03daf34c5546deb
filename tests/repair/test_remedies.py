"""Run the `robomill repair` that a remedy spells out, and see the fault gone."""

import json
import shlex
import shutil

import h5py
import numpy as np
import pytest

from tests.kit import marks
from tests.kit.formats import write_robomimic
from tests.kit.lerobot import (
    FRONT,
    WRIST,
    cut_footer,
    edit_episodes,
    edit_info,
    move_span,
    write_lerobot,
)
from tests.kit.oracle import assert_sound, rows_of, takes_of, tasks_of
from tests.kit.remedies import pasted, quoted, said

ALL = [1, 2, 3, 4]
FILMED = {"cameras": [FRONT]}


def listed_with(episode, **values):
    return lambda root: edit_episodes(root, lambda rows: rows[episode].update(values))


def zeroed(key):
    return {"columns": lambda episode, values: episode == 1 and values[key].put([3, 4], 0)}


def longer(episode, frames):
    return np.concatenate([frames, marks.pictures(99, 4)]) if episode == 0 else frames


def torn(name):
    return lambda root: (root / name).write_text((root / name).read_text()[:-9])


def short_span(root):
    end = f"videos/{FRONT}/to_timestamp"
    edit_episodes(root, lambda rows: rows[0].update({end: rows[0][end] - 3 / 30}))


def wrong_total(root):
    edit_info(root, lambda info: info.update(total_frames=7))


# The finding's code, how the dataset is written and then damaged, and the takes that come back.
CASES = {
    "overrun": ("video-overrun", FILMED, lambda at: move_span(at, 3, frames=27), ALL),
    "overlap": ("video-overlap", FILMED, lambda at: move_span(at, 2, file=0), ALL),
    "shifted": (
        "video-shifted", FILMED | {"pictures": lambda e, f: longer(e - 1, f)},
        lambda at: move_span(at, 1, frames=1), ALL,
    ),
    "long span": ("video-span", FILMED | {"pictures": longer}, None, ALL),
    "short span": ("video-span", FILMED, short_span, ALL),
    "frame numbers": ("frame-index", zeroed("frame_index"), None, ALL),
    "index": ("row-range", zeroed("index"), None, ALL),
    "row range": ("row-range", {}, listed_with(1, dataset_from_index=3), ALL),
    "other data file": ("row-range", {}, listed_with(1, **{"data/file_index": 1}), ALL),
    "listed too short": ("length-mismatch", {}, listed_with(1, length=9), ALL),
    "listed too long": ("length-mismatch", FILMED, listed_with(1, length=19), ALL),
    "listed twice": (
        "episode-repeated", FILMED, lambda at: edit_episodes(at, lambda r: r.insert(1, r[1])), ALL,
    ),
    "not listed": ("episode-unlisted", FILMED, lambda at: edit_episodes(at, list.pop), ALL),
    "totals": ("totals-wrong", {}, wrong_total, ALL),
    "no data file": ("file-missing", {}, lambda at: max(at.glob("data/*/*")).unlink(), [1, 2]),
    "no tasks": ("file-missing", {}, lambda at: (at / "meta/tasks.parquet").unlink(), ALL),
    "no footer": ("file-truncated", {}, lambda at: cut_footer(max(at.glob("data/*/*"))), ALL),
    "list without footer": (
        "file-truncated", FILMED, lambda at: cut_footer(max(at.glob("meta/episodes/*/*"))), ALL,
    ),
    "torn list": ("file-truncated", {"version": "v2.1"}, torn("meta/episodes.jsonl"), ALL),
    "torn tasks": ("file-truncated", {"version": "v2.1"}, torn("meta/tasks.jsonl"), ALL),
}  # fmt: skip


@pytest.fixture
def follow(cli, tmp_path):
    def run(code, path, *flags):
        (remedy,) = {quoted(f["remedy"], "^robomill") for f in said(cli, code, path, *flags)}
        _, *call = (tmp_path / "repaired" if w == "DIR" else w for w in shlex.split(remedy))
        done = cli(*call)
        assert done.code == 0, done.out + done.err
        return tmp_path / "repaired"

    return run


@pytest.mark.parametrize(
    "case",
    [pytest.param(n, marks=[pytest.mark.slow] * ("cameras" in c[1])) for n, c in CASES.items()],
)
@pytest.mark.varied
def test_the_command_of_a_remedy_fixes_the_fault(case, tmp_path, cli, follow):
    code, options, damage, takes = CASES[case]
    path = write_lerobot(tmp_path / "it's a", **{"cameras": ()} | options)
    if damage:
        damage(path)
    repaired = follow(code, path)
    assert json.loads(cli("check", repaired, "--json").out)["findings"] == []
    assert assert_sound(repaired) == takes
    assert list(dict.fromkeys(tasks_of(repaired))) == ["pick", "place"]


def wide(episode, values):
    values["action"] *= 1 + 9 * (episode == 0)


def jitter(_, values):
    values["timestamp"][2] += 0.004


def link(root):
    info = root / "meta/info.json"
    info.symlink_to(info.rename(root.parent / "info.json"))


@pytest.mark.parametrize(
    ("options", "change", "flags"),
    [
        ({"columns": wide}, None, "--action-range -10 10"),
        ({"columns": wide}, None, "--set action_range=[[-10,10],[-9,9],[-8,8]]"),
        ({"columns": jitter}, None, "--retime --fps 20"),
        ({"columns": jitter}, None, "--set timestamp_tolerance=0.005"),
        ({}, link, "--set follow_links=true"),
        ({"cameras": [WRIST]}, lambda at: shutil.rmtree(at / "videos"), f"--drop {WRIST}"),
    ],
)
@pytest.mark.varied
def test_the_command_accepts_what_the_call_accepted(tmp_path, follow, options, change, flags):
    path = write_lerobot(tmp_path / "a", **{"cameras": ()} | options)
    wrong_total(path)
    if change:
        change(path)
    assert takes_of(follow("totals-wrong", path, *flags.split())) == ALL


def test_a_drop_that_is_meant_for_another_recording_does_not_stop_it(tmp_path, follow):
    def adding(key):
        return lambda _, values: values.update({key: values["timestamp"]})

    wrong_total(path := write_lerobot(tmp_path / "in/a", cameras=(), columns=adding("undeclared")))
    edit_info(path, lambda info: info["features"].pop("undeclared"))
    write_lerobot(tmp_path / "in/b", [4], 5, cameras=(), columns=adding("force"))
    repaired = follow("totals-wrong", tmp_path / "in", "--drop", "force", "--drop", "undeclared")
    assert (takes_of(repaired), "undeclared" in rows_of(repaired)) == (ALL, False)


def test_repair_is_not_named_for_a_format_that_it_refuses(tmp_path, cli):
    (tmp_path / "a").mkdir()
    rows = "".join(f"{number},0.{at},0.5\n" for at, number in enumerate([0, 1, 1, 3]))
    (tmp_path / "a/take.csv").write_text(f"frame_index,action,state\n{rows}")
    (finding,) = said(cli, "frame-index", tmp_path / "a", "--fps", 30)
    assert "repair" not in finding["remedy"]


@pytest.mark.slow
def test_what_repair_says_when_it_stops_is_followed(tmp_path, cli):
    link(path := write_lerobot(tmp_path / "a", cameras=()))
    flags = cli("repair", path).err.partition("To trust it:")[2].split()
    assert cli("repair", path, *flags).code == 0
    write_robomimic(other := tmp_path / "b.hdf5")
    with h5py.File(other, "a") as file:
        file["data/demo_2/actions"][3] = np.nan
    _, *call = pasted(cli("repair", other).err, "^robomill", other, "-o", tmp_path / "out")
    assert (cli(*call).code, takes_of(tmp_path / "out")) == (0, [1, 3])
