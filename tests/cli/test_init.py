import json
import re

import numpy as np
import pytest
import yaml

from tests.kit import bags, logs, marks, recorders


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
