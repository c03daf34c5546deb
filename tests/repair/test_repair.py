import random
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from tests.kit import marks
from tests.kit.lerobot import (
    FRONT,
    cut_footer,
    edit_episodes,
    move_span,
    video_file,
    write_lerobot,
    write_video,
)
from tests.kit.oracle import assert_sound, snapshot, tasks_of


@pytest.fixture
def repair(cli, tmp_path):
    def run(source):
        before = snapshot(source)
        done = cli("repair", source, "-o", tmp_path / "repaired")
        assert done.code == 0, done.out + done.err
        assert snapshot(source) == before
        return assert_sound(tmp_path / "repaired"), done.out

    return run


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("faults", ["offsets", "last file", "offsets, last file"])
@pytest.mark.varied
def test_both_faults_of_the_old_merge_are_repaired(tmp_path, repair, check, faults, seed):
    chance = random.Random(seed)
    lengths = [10] * 7 if seed < 2 else [chance.randint(5, 20) for _ in range(7)]
    per_file = 1 + seed % 3
    source = write_lerobot(tmp_path / "a", lengths, per_file=per_file, cameras=[FRONT])
    for episode in range(per_file, 7):
        earlier = sum(lengths[: episode // per_file * per_file])
        move_span(
            source,
            episode,
            file=6 // per_file if "last file" in faults else None,
            frames=earlier * ("offsets" in faults),
        )
    assert check(source)
    assert repair(source)[0] == list(range(1, 8))


def test_findings_name_the_command_and_a_dry_run_writes_nothing(tmp_path, cli):
    source = write_lerobot(tmp_path / "my data")
    move_span(source, 2, file=0)
    assert f"robomill repair '{source}' -o DIR" in cli("check", source).out
    before = snapshot(tmp_path)
    done = cli("repair", source)
    assert (done.code, "Episode 2" in done.out, "4 of 4 episodes" in done.out) == (0, True, True)
    assert snapshot(tmp_path) == before


def test_where_two_layouts_fit_the_episodes_are_refused(tmp_path, repair):
    source = write_lerobot(tmp_path / "a", [12, 10, 10, 14], per_file=4, cameras=[FRONT])
    write_video(
        video_file(source, 0),
        [marks.pictures(t, n) for t, n in ((1, 12), (3, 10), (2, 10), (4, 14))],
    )
    move_span(source, 1, frames=500)
    move_span(source, 2, frames=700)
    takes, said = repair(source)
    assert takes == [1, 4]
    assert said.count("more than one layout") == 2


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.varied
def test_repair_never_gives_an_episode_other_images(tmp_path, cli, seed):
    """Random pointers are wrong in a dataset that also has unused video."""
    chance = random.Random(seed)
    lengths = [chance.choice([10, 10, 12, 15]) for _ in range(8)]
    source = write_lerobot(tmp_path / "a", lengths, per_file=1 + seed % 4, cameras=[FRONT])
    for episode in chance.sample(range(8), 2):
        move_span(source, episode, frames=chance.choice([200, 333, -300]))
    gone = chance.randrange(8)
    edit_episodes(source, lambda rows: rows.pop(gone))
    done = cli("repair", source, "-o", tmp_path / "repaired")
    assert done.code == 0
    assert len(assert_sound(tmp_path / "repaired")) >= 5


@pytest.mark.parametrize(("torn_bytes", "whole"), [(0, [1, 2, 3, 4]), (30, [1, 2, 3])])
@pytest.mark.parametrize("per_file", [2, 4])
def test_whole_episodes_of_a_killed_recording_are_salvaged(
    tmp_path, repair, per_file, torn_bytes, whole
):
    def with_a_flag(_, values):
        values["next.done"] = values["frame_index"] == 3

    source = write_lerobot(tmp_path / "a", per_file=per_file, columns=with_a_flag)
    cut_footer(max(source.glob("data/*/*")), torn_bytes)
    cut_footer(next(source.glob("meta/episodes/*/*")))
    assert repair(source)[0] == whole


def test_a_killed_v2_recording_is_salvaged(tmp_path, repair):
    source = write_lerobot(tmp_path / "a", version="v2.1")
    listing = source / "meta/episodes.jsonl"
    listing.write_text("\n".join(listing.read_text().splitlines()[:2]) + '\n{"episode_in')
    max(source.glob(f"videos/*/{FRONT}/*")).unlink()
    assert repair(source)[0] == [1, 2, 3]


@pytest.mark.parametrize("version", ["v2.1", "v3.0"])
def test_frames_of_a_discarded_take_are_cut(tmp_path, repair, version):
    def longer(episode, frames):
        return np.concatenate([frames, marks.pictures(99, 4)]) if episode == 0 else frames

    assert repair(write_lerobot(tmp_path / "a", version=version, pictures=longer))[0] == [
        1,
        2,
        3,
        4,
    ]


def test_indices_and_tasks_are_repaired_and_bad_values_left_out(tmp_path, repair):
    def damage(episode, values):
        key, value = [("frame_index", 0), ("task_index", 9), ("action", np.nan), ("index", 0)][
            episode
        ]
        values[key][3:] = value

    takes, said = repair(write_lerobot(tmp_path / "a", [5] * 4, columns=damage))
    assert takes == [1, 2, 4]
    assert "Episode 2 is left out" in said
    assert tasks_of(tmp_path / "repaired")[::5] == ["pick", "place", "place"]


def test_actions_in_degrees_cost_no_episode(tmp_path, repair):
    takes, said = repair(
        write_lerobot(tmp_path / "a", columns=lambda _, v: v.update(action=v["action"] * 90))
    )
    assert (takes, "not checked" in said) == ([1, 2, 3, 4], True)


def test_nothing_to_recover_is_an_error(tmp_path, cli):
    source = write_lerobot(tmp_path / "a")
    shutil.rmtree(source / "data")
    done = cli("repair", source, "-o", tmp_path / "repaired")
    assert (done.code, (tmp_path / "repaired").exists()) == (1, False)


def test_a_damaged_page_costs_only_the_episodes_of_its_file(tmp_path, repair):
    source = write_lerobot(tmp_path / "a", cameras=())
    with max(source.glob("data/*/*")).open("r+b") as file:
        file.write(b"PAR1" + b"\xff" * 40)
    takes, said = repair(source)
    assert (takes, "Episode 3 is left out" in said) == ([1, 2], True)


def test_a_task_index_may_be_a_list_of_one(tmp_path, repair):
    source = write_lerobot(tmp_path / "a", [5, 5], cameras=())
    (path,) = source.glob("data/*/*")
    table = pq.read_table(path).drop_columns("task_index")
    pq.write_table(table.append_column("task_index", [[[1]] * 5 + [[9]] * 5]), path)
    assert repair(source)[0] == [1, 2]
    assert set(tasks_of(tmp_path / "repaired")) == {"place"}


@pytest.mark.parametrize("per_file", [2, 5])
@pytest.mark.parametrize("lost", [{1: 2}, {1: 1}, {0: 3}, {4: 2}, {4: 1}, {0: 1, 2: 4, 3: 2}])
@pytest.mark.varied
def test_an_episode_that_lost_frames_costs_no_other(tmp_path, repair, check, lost, per_file):
    def dropping(episode, frames):
        return np.delete(frames, range(3, 3 + lost.get(episode, 0)), axis=0)

    lengths = [10, 12, 10, 11, 13]
    source = write_lerobot(
        tmp_path / "a", lengths, 0, per_file=per_file, cameras=[FRONT], pictures=dropping
    )
    assert {episode for _, episode in check(source)} == set(lost)
    assert repair(source)[0] == [take for take in range(5) if take not in lost]


def test_spans_that_are_only_stated_too_short_lose_nothing(tmp_path, repair):
    source = write_lerobot(tmp_path / "a", [12, 16, 10, 14], per_file=4, cameras=[FRONT])
    end = f"videos/{FRONT}/to_timestamp"
    edit_episodes(source, lambda rows: rows[1].update({end: rows[1][end] - 2 / 30}))
    move_span(source, 2, frames=-2)
    move_span(source, 3, frames=-2)
    assert repair(source)[0] == [1, 2, 3, 4]


def _not_encoded(root, first, empty=None, version="v3.0"):
    """As a recorder leaves it when it stops before encoding the episodes from `first` on."""
    lengths, dash = [10, 12, 10, 11], "-" if version == "v3.0" else "_"
    write_lerobot(root, lengths, per_file=4, cameras=[FRONT], version=version)
    for episode in range(first, 4):
        (folder := root / f"images/{FRONT}/episode{dash}{episode:06d}").mkdir(parents=True)
        for frame, image in enumerate(marks.pictures(episode + 1, lengths[episode])):
            Image.fromarray(image).save(folder / f"frame{dash}{frame:06d}.png")
    for path in sorted(root.glob("videos/**/*.mp4"))[first if version != "v3.0" else 0 :]:
        path.unlink()
    if version == "v3.0":
        if first:
            write_video(
                video_file(root, 0), [marks.pictures(n + 1, lengths[n]) for n in range(first)]
            )

        def forget(rows):
            for row in rows[first:]:
                row.update({key: empty for key in row if key.startswith("videos/")})

        edit_episodes(root, forget)
    return root


@pytest.mark.parametrize(
    "state", [(3,), (2, float("nan")), (0,), (2, None, "v2.1")], ids=lambda state: str(state)
)
@pytest.mark.varied
def test_images_that_were_never_encoded_are_used(tmp_path, repair, merge, check, state):
    source = _not_encoded(tmp_path / "a", *state)
    assert ("data-unread", None) not in check(source, severity="warning")
    assert assert_sound(merge(source)) == repair(source)[0] == [1, 2, 3, 4]


def test_they_are_also_used_where_the_list_of_episodes_is_lost(tmp_path, repair):
    source = _not_encoded(tmp_path / "a", 2)
    cut_footer(next(source.glob("meta/episodes/*/*")))
    assert repair(source)[0] == [1, 2, 3, 4]


@pytest.mark.parametrize("gone", ["*", "frame-000004.png", "frame-000009.png"])
def test_an_episode_without_video_or_all_its_images_is_blamed_alone(tmp_path, repair, check, gone):
    source = _not_encoded(tmp_path / "a", 2)
    for path in source.glob(f"images/*/episode-000002/{gone}"):
        path.unlink()
    assert check(source) == {("video-missing", 2)}
    assert repair(source)[0] == [1, 2, 4]


def test_video_that_was_encoded_but_never_listed_is_found(tmp_path, repair):
    source = write_lerobot(tmp_path / "a", per_file=4, cameras=[FRONT])
    edit_episodes(source, lambda rows: rows[3].update({k: None for k in rows[3] if FRONT in k}))
    assert repair(source)[0] == [1, 2, 3, 4]
