"""What the settings, the file, the names and the values say of an action, and what follows."""

import json

import h5py
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import robomill
from robomill.core.vocabulary import dimensions_named
from tests.ingest.moving import COUNT, moved, refusal, stored
from tests.kit.lerobot import STATE
from tests.kit.motions import motion
from tests.kit.oracle import read_json, rows_of
from tests.kit.recorders import write_maniskill

OSC = {"type": "OSC_POSE", "control_delta": True, "output_max": [0.05] * 3 + [0.5] * 3}


def write_simulated(path, controller, is_absolute=False):
    with h5py.File(path, "w") as file:
        options = {"control_freq": 20, "controller_configs": controller}
        file.create_group("data").attrs["env_args"] = json.dumps({"env_kwargs": options})
        for demo in range(3):
            actions = np.hstack([motion(demo, 20, 6) / 2, np.linspace(-1, 1, 20)[:, None]])
            group = file.create_group(f"data/demo_{demo}")
            group["actions"] = actions
            group["obs/state"] = actions[:, :3] if is_absolute else np.zeros((20, 3))
    return path


def test_deltas_that_the_values_show_are_summed_and_the_gripper_is_held(tmp_path):
    merged = robomill.merge([moved(tmp_path / "a", "delta")], tmp_path / "out", resample=10).path
    rows = {key: values[:20] for key, values in rows_of(merged).items()}
    assert np.allclose(rows["action"][:-1, :3], np.diff(rows[STATE][:, :3], axis=0), atol=1e-6)
    assert rows["action"][:, 3].tolist() == [-1] * 10 + [1] * 10
    assert stored(merged) == ["delta"] * 3 + ["absolute"]


def test_positions_are_held(tmp_path):
    source = moved(tmp_path / "a", "absolute")
    merged = robomill.merge([source], tmp_path / "out", resample=10).path
    assert np.array_equal(rows_of(merged)["action"], rows_of(source)["action"][::3])


def test_scaled_steps_are_asked_about_only_where_the_result_depends_on_it(tmp_path):
    source = moved(tmp_path / "a", "delta", gain=0.3)
    assert stored(robomill.merge([source], tmp_path / "same").path)[0] is None
    assert "action_type" in refusal([source], tmp_path / "out", resample=10)
    held = robomill.merge([source], tmp_path / "held", resample=10, action_type="velocity").path
    assert np.array_equal(rows_of(held)["action"], rows_of(source)["action"][::3])


@pytest.mark.parametrize("to", [None, "lerobot_v21", "zarr"])
def test_merging_again_knows_what_was_stated(to, tmp_path):
    source = moved(tmp_path / "a", "delta", gain=0.3)
    options = {"groups": {"slide": [0, 1, 2], "claw": [3]}, "action_type": {"slide": "delta"}}
    if to:
        first = robomill.export([source], tmp_path / "first", to, **options).path
    else:
        first = robomill.merge([source], tmp_path / "first", **options).path
    again = robomill.merge([first], tmp_path / "again", resample=15).path
    actions = rows_of(source)["action"]
    assert np.allclose(rows_of(again)["action"][:, :3], (actions[::2] + actions[1::2])[:, :3])
    assert stored(again, STATE, "group") == ["slide"] * 3 + ["claw"]


@pytest.mark.parametrize("gain", [1, 0.3])
def test_steps_do_not_merge_with_positions(gain, tmp_path):
    paths = [moved(tmp_path / "a", "absolute"), moved(tmp_path / "b", "delta", 10, gain)]
    assert "action-type-mismatch" in refusal(paths, tmp_path / "out", on_invalid="quarantine")


def test_a_shift_moves_only_its_dimensions(tmp_path):
    source = moved(tmp_path / "a", "absolute", episodes=1)
    step = {"shift": {"feature": STATE, "dimensions": ["arm"], "frames": -4}}
    merged = robomill.merge([source], tmp_path / "out", groups={"arm": [0, 1]}, transforms=[step])
    before, after = rows_of(source)[STATE], rows_of(merged.path)[STATE]
    assert np.array_equal(after, np.hstack([before[4:, :2], before[:-4, 2:]]))


@pytest.mark.parametrize(
    "controller", [OSC, {"body_parts": {"right": OSC | {"input_type": "delta"}}}]
)
def test_a_simulators_controller_gives_the_types_and_the_size_of_a_turn(controller, tmp_path):
    source = write_simulated(tmp_path / "a.hdf5", controller)
    merged = robomill.merge([source], tmp_path / "out", resample=10).path
    with h5py.File(source) as file:
        first, second = file["data/demo_0/actions"][:2]
    turn = Rotation.from_rotvec(second[3:6] / 2) * Rotation.from_rotvec(first[3:6] / 2)
    wanted = [*(first + second)[:3], *2 * turn.as_rotvec(), first[6]]
    assert np.allclose(rows_of(merged)["action"][0], wanted)
    assert "Summed to 4 fps" in refusal([source], tmp_path / "far", resample=4)


def test_a_file_that_calls_positions_deltas_is_not_believed(tmp_path):
    source = write_simulated(tmp_path / "a.hdf5", OSC, is_absolute=True)
    assert "action_type" in refusal([source], tmp_path / "out", resample=10)


def test_files_that_name_other_controllers_do_not_merge(tmp_path):
    for day, mode in enumerate(["pd_joint_delta_pos", "pd_ee_delta_pos"]):
        path = tmp_path / f"in/{day}.h5"
        write_maniskill(path, takes=((day, 6),))
        index = read_json(path.with_suffix(".json"))
        index["episodes"][0]["control_mode"] = mode
        path.with_suffix(".json").write_text(json.dumps(index))
    assert "pd_ee_delta_pos" in refusal([tmp_path / "in"], tmp_path / "out", fps=20)


def test_modality_json_gives_groups_and_types(tmp_path):
    source = moved(tmp_path / "a", "delta", gain=0.3)
    entries = {"tool": {"start": 0, "end": 3, "absolute": False}, "jaw": {"start": 3, "end": 4}}
    (source / "meta/modality.json").write_text(json.dumps({"action": entries}))
    merged = robomill.merge([source], tmp_path / "out", resample=15).path
    assert np.allclose(
        rows_of(merged)["action"][:, :3].sum(0), rows_of(source)["action"][:, :3].sum(0), atol=1e-5
    )
    assert stored(merged, field="group") == ["tool"] * 3 + ["jaw"]


def test_fill_gives_a_source_the_columns_of_the_other_in_their_types(cli, tmp_path):
    def rolled_out(values):
        values["is_intervention"] = values["frame_index"] > 50
        values["next.reward"] = np.float32(values["frame_index"] == 59)

    paths = (
        moved(tmp_path / "a", "absolute"),
        moved(tmp_path / "b", "absolute", 10, more=rolled_out),
    )
    printed = cli("merge", *paths, "-o", tmp_path / "out").out
    assert 0 < printed.index("fill") < printed.index("--drop")
    fill = "fill={is_intervention: false, next.reward: 0}"
    assert cli("merge", *paths, "-o", tmp_path / "out", "--set", fill).code == 0
    rows, features = (
        rows_of(tmp_path / "out"),
        read_json(tmp_path / "out/meta/info.json")["features"],
    )
    assert rows["is_intervention"].reshape(6, -1).sum(1).tolist() == [0, 0, 0, 9, 9, 9]
    assert rows["next.reward"].sum() == 3
    assert [features[key]["dtype"] for key in ("is_intervention", "next.reward")] == [
        "bool",
        "float32",
    ]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"groups": {"arm": [0, 9]}}, "no single dimension 9"),
        ({"groups": {"arm": [0, 1], "hand": [1]}}, "listed twice"),
        ({"action_type": {"leg": "delta"}}, "names the group leg"),
        ({"action_type": "relative"}, "'absolute', 'delta' or 'velocity'"),
        ({"kinds": {"reward": "event"}}, "`kinds` names reward"),
        ({"fill": {"timestamp": 0, "index": 0}}, "cannot stand in for index"),
        ({"fill": {"force": [1, [2]]}}, "equally many"),
    ],
)
def test_a_setting_that_does_not_fit_is_named(options, words, tmp_path):
    assert words in refusal([moved(tmp_path / "a", "absolute")], tmp_path / "out", **options)


@pytest.mark.parametrize(
    ("names", "groups"),
    [
        ("shoulder_pan.pos wrist_roll.pos gripper.pos", "arm arm gripper"),
        (
            "left_waist left_gripper right_waist right_gripper",
            "left_arm left_gripper right_arm right_gripper",
        ),
        ("kLeftWristRoll kLeftHandIndex kWaistYaw", "left_arm left_hand waist"),
        (
            "arm1_j1 arm1_j2 arm1_j3 arm1_grip arm2_j1 arm2_j2 arm2_j3 arm2_grip",
            "arm1 arm1 arm1 arm1_gripper arm2 arm2 arm2 arm2_gripper",
        ),
        ("gripper_x gripper_yaw gripper", "eef eef gripper"),
        ("base_pose_tool_reached_0 base_x", "eef base"),
        ("motor_0 motor_1", "None None"),
    ],
)
def test_names_give_groups(names, groups):
    dimensions = dimensions_named("action", tuple(names.split()), len(names.split()))
    assert [str(dimension.group) for dimension in dimensions] == groups.split()


def test_joints_named_like_angles_are_no_rotation():
    names = ("wrist_roll", "wrist_pitch", "wrist_yaw", "roll", "pitch", "yaw")
    forms = [dimension.rotation for dimension in dimensions_named("action", names, 6)]
    assert forms == [None] * 3 + ["euler_xyz"] * 3


def test_a_real_arms_steps_are_deltas_though_it_misses_a_part_of_each(tmp_path):
    def missing(values):
        steps = values["action"][:, :3]
        steps += np.random.default_rng(0).normal(size=steps.shape) * 0.5 * steps.std(axis=0)

    merged = robomill.merge([moved(tmp_path / "a", "delta", more=missing)], tmp_path / "out").path
    assert stored(merged)[:3] == ["delta"] * 3


def test_an_arm_that_rests_is_absolute(tmp_path):
    def resting(values):
        noise = np.random.default_rng(0).normal(size=(2, COUNT, 4)).astype(np.float32)
        values["action"], values[STATE] = 0.4 + noise[0] / 1e3, 0.41 + noise[1] / 1e4

    source = moved(tmp_path / "a", "absolute", more=resting)
    assert stored(robomill.merge([source], tmp_path / "out").path) == ["absolute"] * 4


@pytest.mark.parametrize("kind", ["delta", "absolute"])
def test_fingers_are_judged_by_their_own_values(kind, tmp_path):
    source = moved(tmp_path / "a", kind, names=("thumb", "index", "middle", "gripper"))
    merged = robomill.merge([source], tmp_path / "out", resample=10).path
    rows = {key: values[:20, :3] for key, values in rows_of(merged).items() if values.ndim == 2}
    wanted = np.diff(rows[STATE], axis=0) if kind == "delta" else rows_of(source)[STATE][1:56:3, :3]
    assert np.allclose(rows["action"][:-1], wanted, atol=1e-6)


def test_a_columns_name_does_not_make_its_gripper_a_delta():
    dimensions = dimensions_named("delta_actions", ("x", "y", "gripper"), 3)
    assert [dimension.action_type for dimension in dimensions] == ["delta", "delta", None]
    assert dimensions_named("delta_gripper", ("gripper",), 1)[0].action_type == "delta"


def test_the_request_to_end_stays_on_the_last_row(tmp_path):
    def ending(values):
        values["action.terminate_episode"] = np.eye(2)[1 - (values["frame_index"] == COUNT - 1)]

    source = moved(tmp_path / "a", "absolute", episodes=1, more=ending)
    merged = robomill.merge([source], tmp_path / "out", resample=10).path
    assert rows_of(merged)["action.terminate_episode"].tolist() == [[0, 1]] * 19 + [[1, 0]]


def test_libero_has_deltas_also_where_it_names_no_controller(tmp_path):
    with h5py.File(source := write_simulated(tmp_path / "a.hdf5", OSC), "r+") as file:
        file["data"].attrs.update(env_args="{}", problem_info="{}")
    merged = robomill.merge([source], tmp_path / "out", fps=20).path
    assert stored(merged) == ["delta"] * 6 + ["absolute"]


@pytest.mark.parametrize("then", [[], ["same"]])
def test_old_names_say_nothing_of_an_action_that_the_users_code_changed(tmp_path, then):
    source = moved(tmp_path / "a", "absolute", names=("a.pos", "b.pos", "c.pos", "gripper.pos"))
    (tmp_path / "lab.py").write_text(
        "def steps(e): e.action[:, :3] -= e.state[:, :3]\ndef same(e): pass"
    )
    steps = [{"python": f"{tmp_path}/lab.py:{name}"} for name in ["steps", *then]]
    rows = rows_of(robomill.merge([source], tmp_path / "out", resample=10, transforms=steps).path)
    assert np.allclose(rows["action"][:19, :3], np.diff(rows[STATE][:20, :3], axis=0), atol=1e-6)


def test_a_stated_type_holds_for_the_dimensions_that_the_users_code_keeps(tmp_path):
    source = moved(tmp_path / "a", "delta", gain=0.2, names=("a", "b", "c", "gripper"))
    (tmp_path / "lab.py").write_text(
        "def own(e): e.action, e.names['action'] = e.action[:, [3, 1]], ['gripper', 'b']"
    )
    options = {"action_type": "delta", "transforms": [{"python": f"{tmp_path}/lab.py:own"}]}
    merged = robomill.merge([source], tmp_path / "out", resample=10, **options).path
    wanted = rows_of(source)["action"][:, 1].reshape(-1, 3).sum(axis=1)
    assert np.allclose(rows_of(merged)["action"][:, 1], wanted, atol=1e-6)


@pytest.mark.parametrize("change", ["e.action[:, -1] *= -1", "e.action = e.action[:, :6]"])
def test_dimensions_that_the_users_code_leaves_alone_keep_their_meaning(tmp_path, change):
    source = write_simulated(tmp_path / "a.hdf5", OSC)
    (tmp_path / "lab.py").write_text(f"def own(e): {change}")
    steps = [{"python": f"{tmp_path}/lab.py:own"}]
    plain = robomill.merge([source], tmp_path / "plain", resample=10).path
    merged = robomill.merge([source], tmp_path / "out", resample=10, transforms=steps).path
    assert np.array_equal(rows_of(merged)["action"][:, :6], rows_of(plain)["action"][:, :6])
