import json

import numpy as np
import pytest

import robomill
from tests.kit.carrying import carrying, ways_with, write_carrying
from tests.kit.lerobot import STATE
from tests.kit.motion import late, write_demonstrations
from tests.kit.oracle import rows_of
from tests.kit.running import command, write_settings

COUNT = 24
FLIPPED, OFFSET, LATE, HALVED, MISSES = 2, 5, 9, 12, 17
FAULTY = [FLIPPED, OFFSET, LATE, HALVED, MISSES]
_LAG = 8


def _plant(episode, values):
    actions, states = values["action"], values[STATE]
    if episode == FLIPPED:
        actions[:, 1] *= -1
    elif episode == OFFSET:
        actions[:, 0] -= 0.5
    elif episode == HALVED:
        actions[:, :2] *= 0.4
    elif episode == LATE:
        states[:] = states[(np.arange(len(states)) - _LAG).clip(0)]


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    ways = ways_with(COUNT, misses=[MISSES])
    return write_carrying(tmp_path_factory.mktemp("curate") / "a", ways, _plant)


def _left_out(source, **options):
    rows = robomill.episodes(source, **options)
    return {row.episode: row.reason for row in rows if row.status == "harmful"}


def _edits(folder, source, edits):
    ids = [row.id for row in robomill.episodes(source)]
    (folder / "edits.yaml").write_text(json.dumps({ids[at]: own for at, own in edits.items()}))
    return folder / "edits.yaml"


def _episodes(dataset):
    rows = rows_of(dataset)
    numbers = np.ravel(rows["episode_index"])
    return [(rows["action"][numbers == n], rows[STATE][numbers == n]) for n in np.unique(numbers)]


@pytest.mark.slow
def test_without_it_nothing_changes_and_the_last_line_says_what_to_do(tmp_path, source):
    done = command("merge", source, "-o", tmp_path / "merged")
    assert done.code == 0
    assert done.out.splitlines()[-1] == (
        "5 of 24 episodes look harmful to training. Leave them out with `--curate`. "
        "`--set curate=fix` would correct 4."
    )
    for key in ("action", STATE):
        assert np.array_equal(rows_of(tmp_path / "merged")[key], rows_of(source)[key])


@pytest.mark.slow
def test_drop_leaves_out_each_with_its_reason(tmp_path, source):
    reasons = _left_out(source, curate="drop")
    assert list(reasons) == FAULTY
    assert reasons[FLIPPED].startswith("action-mismatch: y is flipped")
    assert reasons[LATE].startswith("state-lag: ")
    assert reasons[MISSES].startswith("episode-inconsistent: ")

    done = command("merge", source, "-o", tmp_path / "merged", "--curate")
    assert "5 of 24 episodes look harmful to training; left out 5." in done.out.splitlines()[-1]
    sound = [carrying(at)[0] for at in range(COUNT) if at not in FAULTY]
    assert np.array_equal(rows_of(tmp_path / "merged")["action"], np.vstack(sound))
    assert _left_out(tmp_path / "merged", curate="drop") == {}


def test_a_keep_or_an_ignored_code_overrules_it(tmp_path, source):
    edits = _edits(tmp_path, source, {MISSES: {"drop": False}, LATE: {"note": "no decision"}})
    assert list(_left_out(source, curate="drop", edits=edits)) == FAULTY[:-1]
    assert "The edits file keeps 1." in robomill.check(source, curate="drop", edits=edits).advice
    ignored = {"episode-inconsistent": "ignore"}
    assert list(_left_out(source, curate="drop", severity=ignored)) == FAULTY[:-1]


def test_fix_brings_back_what_was_done_and_drops_the_rest(tmp_path, source):
    merged = robomill.merge(source, tmp_path / "merged", curate="fix")
    numbers = [at for at in range(COUNT) if at != MISSES]
    for number, (actions, states) in zip(numbers, _episodes(merged.path), strict=True):
        done, seen = (own[: -_LAG if number == LATE else None] for own in carrying(number))
        assert actions == pytest.approx(done, abs=0.03 * (number in (OFFSET, HALVED)))
        assert np.array_equal(states, seen)

    corrections = merged.report.sources["a"].corrections
    assert [own.episode for own in corrections] == FAULTY[:-1]
    assert merged.report.advice.startswith("Corrected 4 episodes. 1 of 24 episodes looks")
    page = (tmp_path / "merged.report/index.html").read_text()
    assert all(own.id in page for own in corrections)

    again = robomill.merge(merged.path, tmp_path / "again", curate="fix")
    assert np.array_equal(rows_of(again.path)["action"], rows_of(merged.path)["action"])


def test_a_user_s_own_steps_or_drop_are_not_corrected(tmp_path, source):
    edits = _edits(tmp_path, source, {FLIPPED: {"transforms": []}, OFFSET: {"drop": True}})
    report = robomill.check(source, curate="fix", edits=edits)
    assert [own.episode for own in report.sources["a"].corrections] == [LATE, HALVED]
    assert list(_left_out(source, curate="fix", edits=edits)) == [FLIPPED, MISSES]


def test_a_correction_follows_a_cut(tmp_path, source):
    edits = _edits(tmp_path, source, {LATE: {"frames": [3, len(carrying(LATE)[0])]}})
    merged = robomill.merge(source, tmp_path / "merged", curate="fix", edits=edits)
    for found, true in zip(_episodes(merged.path)[LATE], carrying(LATE), strict=True):
        assert np.array_equal(found, true[3:-_LAG])


def test_an_offset_that_leaves_the_range_is_corrected_and_stops_nothing(tmp_path):
    def offset(episode, values):
        values["action"][:, 0] += 0.5 * (episode == 3)

    source = write_carrying(tmp_path / "a", ways_with(12), offset)
    assert not robomill.check(source, curate="drop").passed
    merged = robomill.merge(source, tmp_path / "merged", curate="fix")
    assert _episodes(merged.path)[3][0] == pytest.approx(carrying(3)[0], abs=0.03)


def test_an_episode_marked_as_failed_is_harmful(tmp_path):
    source = write_carrying(tmp_path / "a", ways_with(10))
    edits = _edits(tmp_path, source, {4: {"success": False}})
    assert list(_left_out(source, curate="drop", edits=edits)) == [4]


@pytest.mark.parametrize(("count", "said"), [(3, "Too few episodes"), (12, "None of the 12")])
def test_a_sound_source_is_kept_whole(tmp_path, count, said):
    merged = robomill.merge(
        write_carrying(tmp_path / "a", ways_with(count)), tmp_path / "merged", curate="fix"
    )
    assert (merged.episodes, merged.report.advice[: len(said)]) == (count, said)


@pytest.mark.slow
def test_a_project_records_the_corrections_and_follows_the_setting(tmp_path, source):
    def run(**more):
        done = command("run", "-c", write_settings(tmp_path, {"a": source}, **more))
        assert done.code == 0, done.err
        return done.out.splitlines()[-1], _episodes(tmp_path / "build/merged/default")

    line, episodes = run(curate="fix")
    assert (line.startswith("Corrected 4"), len(episodes)) == (True, COUNT - 1)
    assert run(curate="fix")[0] == line
    (manifest,) = (tmp_path / "build/versions").glob("[0-9a-f]*/manifest.json")
    corrections = json.loads(manifest.read_text())["sources"]["a"]["corrections"]
    ids = [row.id for row in robomill.episodes(source)]
    assert list(corrections) == [ids[at] for at in FAULTY[:-1]]
    assert corrections[ids[LATE]] == [{"shift": {"feature": STATE, "frames": -_LAG}}]

    line, episodes = run()
    assert ("`curate: drop`" in line, len(episodes)) == (True, COUNT)
    assert episodes[FLIPPED][0][:, 1] == pytest.approx(-carrying(FLIPPED)[0][:, 1])


def test_nothing_is_corrected_after_a_delta_step_has_mixed_state_and_action(tmp_path):
    def plant(episode, values):
        if episode == 2:
            values[STATE] = late(values[STATE], 12)
        values[STATE][:, 0] += 0.15 * (episode == 7)

    source, steps = write_demonstrations(tmp_path / "a", 12, plant), [{"delta": {}}]
    options = {"transforms": steps, "action_range": [-2, 2]}
    assert list(_left_out(source, curate="fix", **options)) == [2, 7]
    remedies = [finding.remedy for finding in robomill.check(source, **options).findings]
    assert remedies
    assert all("without the `delta` step" in own and "transforms" not in own for own in remedies)
