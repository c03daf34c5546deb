import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import robomill
from robomill.catalog import peers
from robomill.stages.project import open_project
from tests.kit.carrying import carrying, ways_with, write_carrying
from tests.kit.lerobot import STATE, write_lerobot
from tests.kit.running import write_settings


def _found(source, **options):
    findings = robomill.check(source, **options).findings
    return {finding.episode: finding for finding in findings if finding.code == peers.CODE}


def test_each_kind_of_fault_is_named_with_its_frames(tmp_path):
    ways = ways_with(40, misses=[3], astray=[8], stalls=[15], fidgets=[21])
    source = write_carrying(tmp_path / "a", ways)
    found = _found(source, severity={"action-noise": "ignore"})
    assert list(found) == [3, 8, 15, 21]
    assert (found[3].feature, found[3].dimension in (3, 4)) == (STATE, True)
    assert "does not arrive" in found[8].problem
    assert found[21].feature == "action"

    actions, states = carrying(8, "astray")
    grasp = np.flatnonzero(actions[:, 2])[0]
    assert grasp - 5 <= found[8].frames[0] < found[8].frames[1] - 10
    assert found[8].frames[1] == len(states)
    actions, _ = carrying(15, "stalls")
    still = np.flatnonzero((abs(actions[:, :2]).max(axis=1) < 0.1) & (actions[:, 2] > 0))
    assert "stands still" in found[15].problem
    assert (
        found[15].frames[0] <= np.median(still) - 20 < np.median(still) + 20 <= found[15].frames[1]
    )

    ranked = robomill.episodes(source, sort="-disagreement")
    assert {row.episode for row in ranked[:4]} == set(found)
    assert ranked[3].disagreement > 1 > ranked[4].disagreement


@pytest.mark.parametrize("shown", [3, 7])
@pytest.mark.parametrize(
    "others",
    [
        {"around": range(0, 40, 2)},
        {"around": [1, 9, 30]},
        {"recovers": [2, 11], "lingers": [5], "around": range(20, 30)},
        {"homes": range(0, 40, 4)},
    ],
)
@pytest.mark.varied
def test_strategies_recoveries_and_waiting_are_no_faults(tmp_path, others, shown):
    assert _found(write_carrying(tmp_path / "a", ways_with(40, **others), shown=shown)) == {}


def test_a_missed_grasp_shows_in_the_gripper_alone(tmp_path):
    found = _found(write_carrying(tmp_path / "a", ways_with(30, misses=[4, 17]), shown=3))
    assert {episode: own.dimension for episode, own in found.items()} == {4: 2, 17: 2}


@pytest.mark.parametrize("shown", [3, 7])
def test_an_action_that_is_not_what_moved_the_robot_is_found(tmp_path, shown):
    def spoiled(episode, values):
        actions = values["action"]
        if episode in (2, 6, 11):  # No change of whole joints brings these back.
            actions[len(actions) // 2 :, 0] *= -1

    source = write_carrying(tmp_path / "a", ways_with(30, around=range(20, 30)), spoiled, shown)
    found = {f.episode: f for f in robomill.check(source).findings if f.severity == "warning"}
    assert {at: own.dimension_name for at, own in found.items()} == {2: "x", 6: "x", 11: "x"}
    assert "is not the action with which" in found[2].problem
    assert found[2].frames[0] >= len(carrying(2)[0]) // 2 - 4


def test_many_that_leave_the_object_lying_are_no_strategy(tmp_path):
    source = write_carrying(tmp_path / "a", ways_with(40, misses=range(0, 40, 3)))
    assert list(_found(source)) == list(range(0, 40, 3))


def test_stopping_on_the_way_is_no_fault(tmp_path):
    source = write_carrying(tmp_path / "a", ways_with(30))
    cuts = {row.id: {"frames": [0, row.frames - 12]} for row in robomill.episodes(source)[:3]}
    (tmp_path / "edits.yaml").write_text(json.dumps(cuts))
    assert _found(source, edits=tmp_path / "edits.yaml") == {}


def test_a_slight_sign_counts_only_where_faults_are_common(tmp_path):
    def slightly(episode, values):
        values[STATE][-12:, 3] += 0.12 * (episode == 1)

    alone, among = (
        robomill.episodes(write_carrying(tmp_path / str(n), ways, slightly))[1].disagreement
        for n, ways in enumerate([ways_with(40), ways_with(40, misses=range(30, 40))])
    )
    assert alone < 1 < among


def test_half_may_be_faulty(tmp_path):
    ways = ways_with(40, misses=range(5), astray=range(5, 10), stalls=range(10, 20))
    assert list(_found(write_carrying(tmp_path / "a", ways))) == list(range(20))


def test_objects_may_be_in_a_column_of_their_own(tmp_path):
    def apart(_, values):
        values[STATE], values["observation.environment_state"] = np.hsplit(values[STATE], [2])

    found = _found(write_carrying(tmp_path / "a", ways_with(30, misses=[4]), apart))
    assert {e: own.feature for e, own in found.items()} == {4: "observation.environment_state"}


def test_frames_count_as_recorded(tmp_path):
    source = write_carrying(tmp_path / "a", ways_with(30, stalls=[4]))
    late = [{"shift": {"feature": key, "frames": 5}} for key in (STATE, "action")]
    whole, halved = _found(source)[4].frames, _found(source, resample=15, action_range=[-2, 2])
    assert halved[4].frames == pytest.approx(whole, abs=12)
    assert _found(source, transforms=late)[4].frames == pytest.approx(np.add(whole, 5), abs=12)


def test_a_rotation_that_is_written_in_another_way_is_the_same(tmp_path):
    def turned(episode, values):
        sign = -1 if episode in (3, 7) else 1
        angles = np.hstack([np.full_like(values[STATE][:, :1], np.pi - sign / 1000), values[STATE]])
        angles = angles[:, :3]
        quaternions = sign * Rotation.from_euler("xyz", angles).as_quat()
        roll = (angles[:, :1] + np.pi) % (2 * np.pi) - np.pi
        values[STATE] = np.hstack([values[STATE], roll, quaternions]).astype(np.float32)

    assert list(_found(write_carrying(tmp_path / "a", ways_with(30, misses=[4]), turned))) == [4]


def test_peers_are_of_one_task_and_too_few_are_not_judged(tmp_path):
    source = write_carrying(tmp_path / "a", ways_with(15, misses=[0, 1]), tasks=("one", "other"))
    rows, report = robomill.episodes(source), robomill.check(source)
    assert [row.disagreement is None for row in rows] == [False, True] * 7 + [False]
    (reason,) = (item.reason for item in report.not_checked if item.check == peers.CODE)
    assert "in 7 of 15 episodes: it takes 8" in reason
    assert "For 7, there are too few" in report.advice


def test_many_are_judged_in_cohorts_whatever_the_order_of_the_faults(tmp_path, monkeypatch):
    monkeypatch.setattr(peers, "_MOST_PEERS", 40)
    monkeypatch.setattr(peers, "_AT_ONCE", 100)
    faulty = sorted({*range(0, 160, 16), *range(12)})
    source = write_carrying(tmp_path / "a", ways_with(160, misses=faulty))
    assert list(_found(source)) == faulty


def test_copies_do_not_bear_each_other_out(tmp_path):
    ways, seeds = ways_with(30, astray=range(20, 30)), [*range(20), *[20] * 10]
    assert list(_found(write_carrying(tmp_path / "a", ways, seeds=seeds))) == list(range(20, 30))


@pytest.mark.parametrize("kind", ["still", "huge", "not finite", "flags", "no state", "short"])
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_any_values_can_be_compared(tmp_path, kind):
    def changed(episode, values):
        objects = values[STATE][:, 3:].astype(float)
        if kind == "still":
            values[STATE][:, 1:], values["action"][:, 1:], objects[:] = 1, 0, 0
        objects[5, 0] = {"huge": 1e300, "not finite": np.nan}.get(kind, 0) if episode == 3 else 0
        values["observation.environment_state"] = objects > 0.5 if kind == "flags" else objects
        if kind == "no state":
            del values[STATE]

    if kind == "short":
        source = write_lerobot(tmp_path / "a", range(8, 20), cameras=(), tasks=("one",))
    else:
        source = write_carrying(tmp_path / "a", ways_with(12), changed)
    figures = [row.disagreement for row in robomill.episodes(source) if row.status == "kept"]
    assert len(figures) >= 11
    assert np.isfinite(figures).all()


def test_the_noise_that_all_deltas_have_is_no_fault_where_it_is_most_of_the_action(tmp_path):
    def reaching(episode, values):
        random, count = np.random.default_rng(episode), len(values[STATE])
        aim = np.array([0, 1, 0] if episode == 5 else random.uniform(0.6, 1, 3))
        moves = 0.8 * aim * np.exp(-np.arange(count) / 20)[:, None]
        values["action"] = (moves + random.normal(0, 0.04, (count, 3))).astype(np.float32)
        values[STATE] = (5 + 0.01 * moves.cumsum(axis=0)).astype(np.float32)

    source = write_lerobot(tmp_path / "a", [60] * 7, cameras=(), columns=reaching)
    assert "action-noise" not in {finding.code for finding in robomill.check(source).findings}


def test_a_comparison_is_made_once_and_again_after_a_change(tmp_path, monkeypatch):
    source = write_carrying(tmp_path / "a", ways_with(24, misses=[3]))

    def compared(output):
        verdict = open_project(write_settings(tmp_path, {"a": "a"}, output=output)).verdict()
        findings = [finding for finding in verdict.findings if finding.code == peers.CODE]
        return findings, verdict.table["disagreement"].to_pylist()

    first = compared("build")
    assert [finding.episode for finding in first[0]] == [3]
    with monkeypatch.context() as patch:
        patch.delattr(peers, "conduct_of")
        assert compared("build") == first
    edits = {robomill.episodes(source)[3].id: {"frames": [5, first[0][0].frames[1]]}}
    (tmp_path / "edits.yaml").write_text(json.dumps(edits))
    assert compared("build") == compared("fresh") != first
