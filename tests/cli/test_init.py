import json
import re

import h5py
import numpy as np
import pytest
import yaml

from tests.kit import bags, formats, logs, marks, recorders
from tests.kit.lerobot import FRONT, WRIST, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import rows_of
from tests.kit.robots import JOINTS, write_arm


def home_made(folder):
    for take in (1, 2):
        columns = recorders.table_of(take, 12)
        columns["time"] += np.arange(12) % 3 * 0.004 * (np.arange(12) < 9)
        columns["qvel0"] = columns["q2"]
        recorders.write_table(folder / f"episode_{take}/log.csv", columns)
        recorders.write_pictures(folder / f"episode_{take}/top", take, 12)


WRITERS = {
    "ROS 1": (lambda at: bags.write_ros1(at / "a.bag", 1), {"fps": 30}),
    "ROS 2": (lambda at: bags.write_ros2(at / "a", 1), {"fps": 30}),
    "JSON": (lambda at: bags.write_json(at / "a.mcap", 1), {"fps": 30}),
    "ManiSkill": (lambda at: recorders.write_maniskill(at / "a.h5"), {}),
    "DROID": (lambda at: recorders.write_droid(at / "a", 1), {"fps": 15}),
    "real robot": (recorders.write_real_robot, {}),
    "Unitree": (lambda at: recorders.write_unitree(at / "a", 1), {}),
    "home-made": (home_made, {"fps": 10, "action": ["cmd*"], "state": ["q0", "q1", "q2", "q3"]}),
}


def draft(cli, folder):
    assert cli("init", folder / "in", "-o", folder / "robomill.yaml").code in (0, 1)
    text = (folder / "robomill.yaml").read_text()
    return text, re.findall(r"(\w+): +# TODO", text)


def statuses(cli, folder):
    rows = json.loads(cli("episodes", "-c", folder / "robomill.yaml", "--json").out)
    return {row["status"] for row in rows}


@pytest.mark.parametrize("kind", WRITERS)
def test_the_draft_works_as_it_is(tmp_path, cli, kind):
    write, expected = WRITERS[kind]
    (tmp_path / "in").mkdir()
    write(tmp_path / "in")
    text, questions = draft(cli, tmp_path)
    assert (questions, "Fails" in text) == ([], False)
    assert yaml.safe_load(text)["sources"]["in"].items() >= expected.items()
    assert statuses(cli, tmp_path) == {"kept"}


def test_a_logs_questions_come_at_once(tmp_path, cli):
    command = ("Float64MultiArray", "float64[] data", {key: {"data": [0.5]} for key in range(10)})
    topics = {"/left/cmd": command, "/right/cmd": command, "/gripper_state": command}
    logs.write_topics(tmp_path / "in/a.mcap", topics)
    text, questions = draft(cli, tmp_path)
    assert (questions, "fps: 30" in text, "task:" in text) == (
        ["action", "state", "action_range"],
        True,
        True,
    )


def test_a_folders_questions_come_at_once_and_their_answers_suffice(tmp_path, cli):
    for name in ("arm", "base"):
        recorders.write_table(tmp_path / f"in/a/{name}.csv", {"u": marks.actions(1, 6)[:, 0]})
    text, questions = draft(cli, tmp_path)
    answers = {"table": "arm.csv", "action": "u", "fps": 10, "action_range": [-1, 1]}
    assert questions == list(answers)
    for key, value in answers.items():
        text = text.replace(f" {key}:  # TODO", f" {key}: {value}  #")
    (tmp_path / "robomill.yaml").write_text(text)
    assert statuses(cli, tmp_path) == {"kept"}


def rows(cli, folder):
    return json.loads(cli("episodes", "-c", folder / "robomill.yaml", "--json").out)


def test_a_sources_own_validation_split_gets_its_rule(tmp_path, cli):
    formats.write_rlds(tmp_path / "in", {"train": {1: 4, 2: 4}, "val": {3: 4}, "test": {4: 4}})
    text = draft(cli, tmp_path)[0].replace(" fps:  #", " fps: 5 #")
    (tmp_path / "robomill.yaml").write_text(text)
    assert yaml.safe_load(text)["valid_datasets"] == {
        "valid": {"in": {"split": ["val"]}},
        "test": {"in": {"split": ["test"]}},
    }
    assert sum(row["side"] == "train" for row in rows(cli, tmp_path)) == 2


def test_no_rule_is_drafted_that_would_leave_nothing_to_train_on(tmp_path, cli):
    formats.write_rlds(tmp_path / "in", {"train": {1: 4, 2: 5}, "val": {1: 4, 2: 5}})
    text, questions = draft(cli, tmp_path)
    assert "valid_datasets" not in yaml.safe_load(text)
    assert ("hold_out_source_splits" in questions, "is left for training" in text) == (True, True)
    text = text.replace("splits:  #", "splits: false #").replace(" fps:  #", " fps: 5 #")
    (tmp_path / "robomill.yaml").write_text(text)
    assert {row["side"] for row in rows(cli, tmp_path)} == {"train"}


@pytest.mark.parametrize("scale", [1, 90])
def test_a_corrupt_action_does_not_make_the_range_that_lets_it_pass(tmp_path, cli, scale):
    def spike(episode, values):
        values["action"] *= scale
        values["action"][2, 0] += 32767 * (episode == 1)

    write_lerobot(tmp_path / "in", cameras=(), columns=spike)
    assert "far larger actions" in draft(cli, tmp_path)[0]
    assert [row["status"] for row in rows(cli, tmp_path)] == ["kept", "quarantined", "kept", "kept"]
    done = cli("repair", tmp_path / "in", "-o", tmp_path / "out")
    assert ("Episode 1 is left out" in done.out, "3 of 4 episodes" in done.out) == (True, True)


def test_a_wrist_camera_is_not_taken_for_a_fixed_one(tmp_path, cli):
    write_lerobot(tmp_path / "in/a", [4], cameras=[FRONT])
    write_lerobot(tmp_path / "in/b", [4], 2, cameras=[WRIST])
    text, questions = draft(cli, tmp_path)
    assert (questions, yaml.safe_load(text)["sources"]["b"]["rename"]) == (["rename"], None)


def sources(cli, folder):
    text, questions = draft(cli, folder)
    assert questions == []
    return yaml.safe_load(text)["sources"]


def merged(folder):
    """The rows of each embodiment, once the draft has run."""
    run_steps(folder / "robomill.yaml")
    return {own.name: rows_of(own) for own in sorted(folder.glob("build/merged/*/"))}


@pytest.mark.parametrize(
    "other",
    [
        {"robot": "ur5"},
        {"names": ["base", "lift", "reach", "gripper"]},
        {"control": "delta"},
        {"control": "speed"},
        {"order": [0, 1, 2]},
    ],
)
@pytest.mark.varied
def test_different_robots_in_one_folder_are_different_embodiments(tmp_path, cli, other):
    write_arm(tmp_path / "in/a")
    write_arm(tmp_path / "in/b", 10, **other)
    write_arm(tmp_path / "in/c", 20)
    a, b, c = (own["embodiment"] for own in sources(cli, tmp_path).values())
    assert a == c != b
    sizes = {name: len(rows["action"]) for name, rows in merged(tmp_path).items()}
    assert sizes == {a: 240, b: 120}


def test_simulators_name_their_robots(tmp_path, cli):
    (tmp_path / "in").mkdir()
    for robot in ("Panda", "Sawyer"):
        with h5py.File(formats.write_robomimic(tmp_path / f"in/{robot}.hdf5"), "r+") as file:
            about = json.loads(file["data"].attrs["env_args"])
            about["env_kwargs"]["robots"] = [robot]
            file["data"].attrs["env_args"] = json.dumps(about)
    assert [own["embodiment"] for own in sources(cli, tmp_path).values()] == ["Panda", "Sawyer"]


@pytest.mark.parametrize("names", [JOINTS, [f"main_{name}.pos" for name in JOINTS]])
def test_joints_in_another_order_and_spelling_are_one_robot(tmp_path, cli, names):
    write_arm(tmp_path / "in/a")
    write_arm(tmp_path / "in/b", 10, names=names, order=[3, 0, 1, 2])
    assert sources(cli, tmp_path)["b"]["groups"] == {"arm": [0, 1, 2], "gripper": [3]}
    (rows,) = merged(tmp_path).values()
    for key in ("action", "observation.state"):
        assert set(rows[key][:, 3]) == {0, 1}


def test_flags_and_rewards_are_filled_in_and_measurements_dropped(tmp_path, cli):
    write_arm(tmp_path / "in/a")
    write_arm(tmp_path / "in/b", 10, extra={"is_intervention": True, "reward": 0.5, "heat": 1.5})
    write_arm(tmp_path / "in/c", 20, extra={"next.reward": 0.25})
    drafted = sources(cli, tmp_path)
    assert drafted["a"]["fill"] == {"is_intervention": False, "reward": 0}
    assert (drafted["b"]["drop"], drafted["c"]["rename"]) == (["heat"], {"next.reward": "reward"})
    (rows,) = merged(tmp_path).values()
    assert rows["reward"][::120].tolist() == [0, 0.5, 0.25]
    assert rows["is_intervention"][::120].tolist() == [False, True, False]


@pytest.mark.parametrize("names", [JOINTS, None])
@pytest.mark.parametrize(
    ("control", "drafted"), [("absolute", "absolute"), ("delta", "delta"), ("speed", None)]
)
def test_the_actions_type_is_drafted_where_the_values_settle_it(
    tmp_path, cli, names, control, drafted
):
    write_arm(tmp_path / "in", control=control, names=names)
    (own,) = sources(cli, tmp_path).values()
    assert (own.get("action_type"), own["groups"]) == (drafted, {"arm": [0, 1, 2], "gripper": [3]})
    assert statuses(cli, tmp_path) == {"kept"}


def test_no_type_is_stated_that_an_episode_speaks_against(tmp_path, cli):
    def one_is_absolute(episode, values):
        values["action"] += (episode == 1) * values["observation.state"] * [1, 1, 1, 0]

    write_arm(tmp_path / "in", control="delta", change=one_is_absolute)
    assert "action_type" not in sources(cli, tmp_path)["in"]
    assert "# action_type: delta" in (tmp_path / "robomill.yaml").read_text()


@pytest.mark.parametrize(("control", "questions"), [("delta", []), ("speed", ["action_type"])])
def test_resampling_asks_for_an_unsettled_type_and_leaves_room_for_sums(
    tmp_path, cli, control, questions
):
    write_arm(tmp_path / "in/a", control=control, size=3 if control == "delta" else 1.2)
    write_arm(tmp_path / "in/b", 10, control=control, fps=10)
    text, asked = draft(cli, tmp_path)
    assert asked == questions
    (tmp_path / "robomill.yaml").write_text(text.replace("action_type:  #", "action_type: delta #"))
    (rows,) = merged(tmp_path).values()
    steps = np.diff(rows["observation.state"][:14, :3], axis=0) * (2.5 if questions else 1)
    np.testing.assert_allclose(rows["action"][:13, :3], steps, atol=1e-5)
    assert abs(rows["action"]).max() > 1


@pytest.mark.parametrize("loses_frames", [False, True])
def test_a_jittery_clock_is_retimed_unless_frames_were_lost(tmp_path, cli, loses_frames):
    def jitter(episode, values):
        frames = np.arange(40)
        lost = (loses_frames and episode == 1) * (frames > 9) / 15
        values["timestamp"] += (frames % 3 * 0.003 + lost).astype(np.float32)

    write_arm(tmp_path / "in", change=jitter)
    (own,) = sources(cli, tmp_path).values()
    assert (own.get("fps"), own.get("retime")) == ((None, None) if loses_frames else (30, True))
    middle = "quarantined" if loses_frames else "kept"
    assert [row["status"] for row in rows(cli, tmp_path)] == ["kept", middle, "kept"]


@pytest.mark.parametrize("clock", ["time", "logged"])
@pytest.mark.parametrize(("rates", "drafted"), [([9.7, 10, 10.3], [10]), ([5, 10], [None, None])])
@pytest.mark.varied
def test_rates_that_waver_are_one_and_others_are_resampled(tmp_path, cli, clock, rates, drafted):
    for take, rate in enumerate(rates, 1):
        columns = recorders.table_of(take, 12)
        columns[clock] = 1.7e9 + columns.pop("time") * 10 / rate
        recorders.write_table(tmp_path / f"in/episode_{take}/log.csv", columns)
    assert [own.get("fps") for own in sources(cli, tmp_path).values()] == drafted
    (rows,) = merged(tmp_path).values()
    assert len(rows["action"]) == (36 if drafted == [10] else 18)


def test_only_its_own_draft_is_replaced_unasked(tmp_path, cli):
    write_arm(tmp_path / "in")
    file, (text, _) = tmp_path / "robomill.yaml", draft(cli, tmp_path)
    call = ("init", tmp_path / "in", "-o", file)
    assert (cli(*call).code, list(tmp_path.glob("*.bak*"))) == (0, [])
    for copy in ("robomill.yaml.bak", "robomill.yaml.bak1"):
        file.write_text(changed := f"{text}# {copy}\n")
        refused = cli(*call)
        assert (refused.code, "--force" in refused.err, file.read_text()) == (2, True, changed)
        assert copy in cli(*call, "--force").out
        assert (file.read_text(), (tmp_path / copy).read_text()) == (text, changed)
    assert (tmp_path / "robomill.yaml.bak").read_text().endswith(".bak\n")
