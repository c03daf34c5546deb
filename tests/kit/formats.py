"""Write small HDF5, Zarr, RLDS and MCAP recordings, with no code of the product."""

import io
import json
import struct

import google_crc32c
import h5py
import numpy as np
import zarr
import zarr.dtype
from PIL import Image

from tests.kit import marks


def image_file(picture, kind="PNG"):
    data = io.BytesIO()
    Image.fromarray(picture).save(data, kind, quality=95)
    return data.getvalue()


def write_robomimic(path, demos=((0, 9), (2, 12), (10, 8)), libero=False, first_take=1):
    with h5py.File(path, "w") as file:
        data = file.create_group("data")
        data.attrs["env_args"] = json.dumps(
            {"env_name": "Lift", "env_kwargs": {"control_freq": 20}}
        )
        if libero:
            data.attrs["problem_info"] = json.dumps({"language_instruction": '"open the drawer"'})
            data.attrs["macros_image_convention"] = "opengl"
        for take, (number, count) in enumerate(demos, first_take):
            demo, state = (
                data.create_group(f"demo_{number}"),
                marks.states(take, count).astype(float),
            )
            demo["actions"], demo["states"] = (
                marks.actions(take, count).astype(float),
                np.ones((count, 9)),
            )
            frames = marks.pictures(take, count)
            if libero:
                demo["obs/ee_states"], demo["obs/gripper_states"] = state[:, :3], state[:, 3:]
                demo["obs/agentview_rgb"] = frames[:, ::-1]
            else:
                demo["obs/robot0_eef_pos"], demo["obs/robot0_eef_quat"] = (
                    state[:, :2],
                    state[:, 2:3],
                )
                demo["obs/robot0_gripper_qpos"], demo["obs/agentview_image"] = state[:, 3:], frames
        file["mask/valid"] = np.array([f"demo_{demos[1][0]}".encode()])
    return path


def write_aloha(path, take, count=9, jpeg=False):
    path.parent.mkdir(parents=True, exist_ok=True)
    frames = marks.pictures(take, count)
    if jpeg:
        files = [image_file(np.ascontiguousarray(frame[..., ::-1]), "JPEG") for frame in frames]
        longest = max(map(len, files))
        frames = np.array([np.frombuffer(data.ljust(longest, b"\0"), np.uint8) for data in files])
    with h5py.File(path, "w") as file:
        file.attrs.update(sim=False, compress=jpeg)
        file["action"], file["observations/qpos"] = (
            marks.actions(take, count),
            marks.states(take, count),
        )
        file["observations/qvel"], file["observations/images/top"] = (
            np.ones((count, 2), "f4"),
            frames,
        )
    return path


def write_replay_buffer(path, lengths=(9, 14, 7), scale=1, **picture_options):
    group = zarr.open_group(path, mode="w", zarr_format=2)
    for key, make in (("action", marks.actions), ("state", marks.states), ("img", marks.pictures)):
        values = np.concatenate([make(take, count) for take, count in enumerate(lengths, 1)])
        options = picture_options if key == "img" else {}
        if key == "img" and not options:
            values = values.astype(np.float32) * scale
        options = {"chunks": (8, *values.shape[1:])} | options
        group.create_array(f"data/{key}", data=values, **options)
    group.create_array("meta/episode_ends", data=np.cumsum(lengths))
    return path


def write_egoverse(path, take, count=9):
    attributes = {"fps": 30, "total_frames": count, "task_description": "tidy", "embodiment": "eva"}
    attributes["features"] = {"images.front_1": {"dtype": "jpeg"}}
    group = zarr.open_group(path, mode="w", attributes=attributes)
    for key, make in (("left.obs_ee_pose", marks.states), ("left.cmd_ee_pose", marks.actions)):
        group.create_array(key, data=np.pad(make(take, count), ((0, 20 - count), (0, 0))))
    notes = [
        {"text": "reach", "start_idx": 0, "end_idx": 3},
        {"text": "lift", "start_idx": 2, "end_idx": 5},
    ]
    blobs = {
        "images.front_1": [image_file(frame, "JPEG") for frame in marks.pictures(take, 20)],
        "annotations": [json.dumps(note).encode() for note in notes],
    }
    for key, values in blobs.items():
        array = group.create_array(
            key, shape=(len(values),), dtype=zarr.dtype.VariableLengthBytes()
        )
        array[:] = np.array(values, object)
    return path


def _varint(number):
    number %= 2**64
    groups = [number >> shift & 127 for shift in range(0, max(1, number.bit_length()), 7)]
    return bytes([*(group | 128 for group in groups[:-1]), groups[-1]])


def _field(number, payload):
    return _varint(number << 3 | 2) + _varint(len(payload)) + payload


def example(features):
    def feature(values):
        if isinstance(values, list):
            return _field(1, b"".join(_field(1, value) for value in values))
        if values.dtype.kind == "f":
            return _field(2, _field(1, values.astype("<f4").tobytes()))
        return _field(3, _field(1, b"".join(_varint(int(value)) for value in values.ravel())))

    entries = (
        _field(1, _field(1, key.encode()) + _field(2, feature(v))) for key, v in features.items()
    )
    return _field(1, b"".join(entries))


def checksum(data):
    crc = google_crc32c.value(data)
    return struct.pack("<I", (((crc >> 15) | (crc << 17 & 0xFFFFFFFF)) + 0xA282EAD8) % 2**32)


def tensor(*shape, dtype="float32", encoding="none"):
    return {
        "tensor": {
            "dtype": dtype,
            "encoding": encoding,
            "shape": {"dimensions": list(map(str, shape))},
        }
    }


def sequence(feature, length=-1):
    return {"sequence": {"feature": feature, "length": str(length)}}


def features_dict(**features):
    return {"featuresDict": {"features": features}}


IMAGE = {"image": {"dtype": "uint8", "shape": {"dimensions": ["48", "80", "3"]}}}


def write_rlds(
    root,
    splits,
    observation=None,
    action=None,
    values=lambda take, count: {},
    kind="tfrecord",
    step=None,
    episode=None,
    envlogger=False,
    dataset="d",
):
    """`splits` maps names to {take: length}. A value of None removes a default key."""
    root.mkdir(parents=True)
    observation = features_dict(**{"state": tensor(4), **(observation or {"image": IMAGE})})
    steps = features_dict(
        action=action or tensor(3),
        observation=observation,
        language_instruction={"text": {}},
        **(step or {}),
    )
    (root / "features.json").write_text(
        json.dumps(features_dict(steps=sequence(steps), **(episode or {})))
    )
    listed = [{"name": name, "shardLengths": [str(len(takes))]} for name, takes in splits.items()]
    if envlogger:
        template = "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_INDEX}"
        listed = [split | {"filepathTemplate": template} for split in listed]
    (root / "dataset_info.json").write_text(
        json.dumps({"name": dataset, "fileFormat": kind, "splits": listed})
    )
    for name, takes in splits.items():
        payloads = []
        for take, count in takes.items():
            stored = {
                "steps/action": marks.actions(take, count),
                "steps/observation/state": marks.states(take, count),
                "steps/observation/image": [
                    image_file(frame) for frame in marks.pictures(take, count)
                ],
                "steps/language_instruction": ["wipe the café".encode()] * count,
            } | values(take, count)
            payloads.append(
                example({key: value for key, value in stored.items() if value is not None})
            )
        shard = f"{dataset}-{name}.{kind}-00000{'' if envlogger else '-of-00001'}"
        _write_shard(root / shard, payloads)
    return root


def _write_shard(path, payloads):
    if "array_record" in path.name:
        from array_record.python.array_record_module import ArrayRecordWriter

        writer = ArrayRecordWriter(str(path), "group_size:1")
        for payload in payloads:
            writer.write(payload)
        writer.close()
        return
    sizes = [struct.pack("<Q", len(payload)) for payload in payloads]
    path.write_bytes(
        b"".join(s + checksum(s) + p + checksum(p) for s, p in zip(sizes, payloads, strict=True))
    )
