"""Write small recordings in the layouts of other projects' recorders."""

import csv
import json

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import zarr

from tests.kit import marks
from tests.kit.formats import image_file
from tests.kit.lerobot import X264_REPEATABLE


def write_video(path, pictures, fps=30, codec="libx264"):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        options = {"x264-params": X264_REPEATABLE} if codec == "libx264" else {}
        stream = container.add_stream(codec, fps, options)
        stream.height, stream.width = pictures[0].shape[:2]
        stream.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, format="rgb24")))
        container.mux(stream.encode())
    return path


def opencv_jpegs(pictures):
    """What OpenCV writes when it is handed RGB."""
    return [image_file(np.ascontiguousarray(picture[..., ::-1]), "JPEG") for picture in pictures]


def write_maniskill(path, takes=((0, 6), (2, 8), (10, 5)), failed=()):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for number, count in takes:
            own, take = file.create_group(f"traj_{number}"), number + 1
            own["actions"], own["obs/agent/qpos"] = (
                marks.actions(take, count),
                marks.states(take, count + 1),
            )
            own["obs/sensor_data/base_camera/rgb"] = marks.pictures(take, count + 1)
            own["env_states/actors/cube"] = np.ones((count + 1, 13))
            own["success"] = np.arange(count) >= (count if number in failed else 3)
    episodes = [{"episode_id": n, "elapsed_steps": c, "success": n not in failed} for n, c in takes]
    about = {"env_id": "PickCube-v1", "env_kwargs": {"sim_config": {"control_freq": 20}}}
    path.with_suffix(".json").write_text(json.dumps({"env_info": about, "episodes": episodes}))
    return path


def write_droid(folder, take, count=10, filmed=10, serials=("17", "23"), success=True):
    """The first serial number is the hand camera's. As when exported, videos claim 60 fps."""
    for serial in serials:
        write_video(folder / f"recordings/MP4/{serial}.mp4", marks.pictures(take, filmed), 60)
    states, actions = marks.states(take, count), marks.actions(take, count)
    with h5py.File(folder / "trajectory.h5", "w") as file:
        file.attrs.update(current_task="wipe", success=success, failure=not success)
        for group, values in (("observation/robot_state", states), ("action", actions)):
            file[f"{group}/cartesian_position"] = values[:, :-1]
            file[f"{group}/gripper_position"] = values[:, -1]
        file["action/robot_state/gripper_position"] = states[:, -1]
        file["observation/timestamp/control/step_start"] = 10**12 + np.arange(count) * 67
        for kind, serial in enumerate(serials):
            file[f"observation/camera_type/{serial}"] = np.full(count, kind)
            file[f"observation/camera_extrinsics/{serial}_left"] = np.ones((count, 6))
            file[f"observation/timestamp/cameras/{serial}_frame_received"] = np.arange(count) * 67
    (folder / "metadata_lab.json").write_text(json.dumps({"lab": "east", "hdf5_path": "x"}))
    return folder / "trajectory.h5"


def write_robotwin(folder, take, count=8):
    for name in ("data", "instructions"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    texts = {"seen": ["lift the pot", "raise it"], "unseen": ["hoist it"]}
    (folder / f"instructions/episode{take}.json").write_text(json.dumps(texts))
    joints = marks.states(take, count)
    with h5py.File(folder / f"data/episode{take}.hdf5", "w") as file:
        for at, name in enumerate(("left_arm", "left_gripper", "right_arm", "right_gripper")):
            file[f"joint_action/{name}"] = (
                joints[:, at : at + 1] if "arm" in name else joints[:, at]
            )
        file["joint_action/vector"], file["pointcloud"] = joints, np.zeros((count, 0))
        file["observation/head_camera/rgb"] = np.array(opencv_jpegs(marks.pictures(take, count)))
    return folder / f"data/episode{take}.hdf5"


def write_robomind(path, take, shapes, pictures, count=6):
    """`shapes` gives the width of each key. `pictures` are the stored bytes of each frame."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, width in shapes.items():
            values = (marks.actions if key.startswith("master") else marks.states)(take, count)
            file[key] = np.pad(values, ((0, 0), (0, width - values.shape[1])))
        camera = file.create_dataset(
            "observations/rgb_images/camera_top", (count,), h5py.vlen_dtype(np.uint8)
        )
        for frame, data in enumerate(pictures):
            camera[frame] = np.frombuffer(data, np.uint8)
    return path


def write_real_robot(folder, lengths=(10, 12), lateness=0.0, lacking=0):
    """Rows at 10 Hz, beside videos at 30 fps whose pictures carry the number of their row."""
    group = zarr.open_group(folder / "replay_buffer.zarr", mode="w", zarr_format=2)

    def times(take, count):
        middle = np.arange(count) == count // 2
        return 5000 + 60 * take + np.arange(count) / 10 + middle * lateness

    for key, make in (
        ("action", marks.actions),
        ("robot_eef_pose", marks.states),
        ("timestamp", times),
    ):
        values = np.concatenate([make(take, count) for take, count in enumerate(lengths, 1)])
        group.create_array(f"data/{key}", data=values)
    group.create_array("meta/episode_ends", data=np.cumsum(lengths))
    for take, count in enumerate(lengths, 1):
        frames = range(3 * (count - lacking) - 1)
        pictures = [marks.picture(take, 999 if at % 3 else at // 3) for at in frames]
        write_video(folder / f"videos/{take - 1}/0.mp4", pictures)
    return folder


def write_unitree(folder, take, count=6):
    (folder / "colors").mkdir(parents=True)
    states, actions, rows = (
        marks.states(take, count).tolist(),
        marks.actions(take, count).tolist(),
        [],
    )
    for frame in range(count):
        name = f"colors/{frame:06d}_color_0.jpg"
        (folder / name).write_bytes(image_file(marks.picture(take, frame), "JPEG"))
        row = {"idx": frame, "colors": {"color_0": name}, "depths": {}, "audios": None}
        for group, values in (("states", states[frame]), ("actions", actions[frame])):
            limbs = {"left_ee": values[2:], "left_arm": values[:1], "right_arm": values[1:2]}
            row[group] = {limb: {"qpos": own, "qvel": []} for limb, own in limbs.items()}
            row[group]["right_ee"] = {"qpos": []}
        rows.append(row)
    info = {"image": {"fps": 30}, "joint_names": {"left_arm": ["pitch"], "left_ee": ["a"] * 7}}
    about = {"info": info, "text": {"goal": "pass it"}, "data": rows, "rewards": {"success": True}}
    (folder / "data.json").write_text(json.dumps(about))
    return folder


def table_of(take, count=6):
    states, actions = (
        marks.states(take, count).astype(float),
        marks.actions(take, count).astype(float),
    )
    columns = {"time": np.arange(count) / 10}
    columns |= {f"q{at}": values for at, values in enumerate(states.T)}
    return columns | {f"cmd{at}": values for at, values in enumerate(actions.T)}


def write_table(path, columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    lists = {key: np.asarray(values).tolist() for key, values in columns.items()}
    rows = list(zip(*lists.values(), strict=False))
    if path.suffix == ".npz":
        np.savez_compressed(path, **columns)
    elif path.suffix == ".parquet":
        pq.write_table(pa.table(lists), path)
    elif path.suffix == ".jsonl":
        path.write_text(
            "".join(json.dumps(dict(zip(lists, row, strict=True))) + "\n" for row in rows)
        )
    else:
        with path.open("w", newline="") as file:
            csv.writer(file).writerows([lists, *rows])
    return path


def write_pictures(folder, take, count=6, name="{}.png"):
    folder.mkdir(parents=True, exist_ok=True)
    for frame in range(count):
        (folder / name.format(frame)).write_bytes(image_file(marks.picture(take, frame)))
