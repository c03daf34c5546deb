"""Read each export by its format's own rules, with no code of the product.

A loader returns {side: [episode]}. An episode has `id`, `state`, `action`, `task` and `pictures`.
"""

import io
import itertools
import json

import h5py
import numpy as np
import pyarrow.parquet as pq
import zarr
from PIL import Image

from tests.kit.oracle import decode, read_json


def lines_of(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def _v21_episodes(root):
    info, first = read_json(root / "meta/info.json"), 0
    tasks = [row["task"] for row in lines_of(root / "meta/tasks.jsonl")]
    for number, entry in enumerate(lines_of(root / "meta/episodes.jsonl")):
        place = {"episode_chunk": number // info["chunks_size"], "episode_index": number}
        rows = pq.read_table(root / info["data_path"].format(**place)).to_pydict()
        assert rows["index"] == list(range(first, first := first + entry["length"]))
        assert set(rows["episode_index"]) == {entry["episode_index"]} == {number}
        pictures = {}
        for key in (key for key, f in info["features"].items() if f["dtype"] == "video"):
            times, frames = decode(root / info["video_path"].format(video_key=key, **place))
            np.testing.assert_allclose(times, rows["timestamp"], atol=1e-5)
            pictures[key.rsplit(".")[-1]] = frames
        yield {
            "id": entry["episode_id"],
            "state": np.array(rows["observation.state"]),
            "action": np.array(rows["action"]),
            "task": [tasks[number] for number in rows["task_index"]],
            "pictures": pictures,
        }
    assert first == info["total_frames"]


def lerobot_v21(folder):
    roots = {"train": folder} | {f"valid/{p.name}": p for p in sorted(folder.glob("valid/*"))}
    return {side: list(_v21_episodes(root)) for side, root in roots.items()}


def examples_in(shard):
    """Protobuf's wire format by hand: {key: its byte strings, floats or packed integers}."""
    data, at = shard.read_bytes(), 0
    while at < len(data):
        size = int.from_bytes(data[at : at + 8], "little")
        ((_, features),) = _fields(data[at + 12 : at + 12 + size])
        entries = (dict(_fields(entry)) for _, entry in _fields(features))
        yield {entry[1].decode(): _values(*next(_fields(entry[2]))) for entry in entries}
        at += size + 16


def _fields(data):
    stream = io.BytesIO(data)
    while tag := stream.read(1):
        size = shift = 0
        while (byte := stream.read(1)[0]) & 128:
            size, shift = size | (byte & 127) << shift, shift + 7
        yield tag[0] >> 3, stream.read(size | byte << shift)


def _values(kind, data):
    values = [value for _, value in _fields(data)]
    return np.frombuffer(values[0], "<f4") if kind == 2 else values if kind == 1 else values[0]


def rlds(folder):
    sides = {}
    for shard in sorted(folder.glob("*/1.0.0/*.tfrecord-*")):
        for stored in examples_in(shard):
            tasks = [text.decode() for text in stored["steps/language_instruction"]]
            side = stored["episode_metadata/side"][0].decode()
            assert ("-train." if side == "train" else "-val.") in shard.name
            assert stored["steps/is_last"] == bytes(len(tasks) - 1) + b"\1"
            files = {
                key.rsplit("/")[-1]: values
                for key, values in stored.items()
                if isinstance(values, list) and values[0].startswith(b"\xff\xd8\xff")
            }
            episode = {
                "id": stored["episode_metadata/episode_id"][0].decode(),
                "state": stored["steps/observation/state"].reshape(len(tasks), -1),
                "action": stored["steps/action"].reshape(len(tasks), -1),
                "task": tasks,
                "pictures": {
                    key: [np.asarray(Image.open(io.BytesIO(file))) for file in own]
                    for key, own in files.items()
                },
            }
            sides.setdefault(side, []).append(episode)
    return sides


def _hdf5_episode(group, state, action, cameras):
    return {
        "id": group.attrs["episode_id"],
        "state": group[state][()],
        "action": group[action][()],
        "task": group["task"].asstr()[()].tolist(),
        "pictures": {key: v[()] for key, v in group[cameras].items() if v.ndim == 4},
    }


def robomimic(folder):
    with h5py.File(folder / "demos.hdf5") as file:
        masks = {
            name.replace("_", "/", 1): mask[()].tolist() for name, mask in file["mask"].items()
        }
        held_out = masks.pop("valid", [])
        assert sorted(held_out) == sorted(
            d for k, own in masks.items() if k != "train" for d in own
        )
        assert file["data"].attrs["total"] == sum(
            d.attrs["num_samples"] for d in file["data"].values()
        )
        return {
            side: [_hdf5_episode(file["data"][d], "obs/state", "actions", "obs") for d in demos]
            for side, demos in masks.items()
        }


def aloha(folder):
    sides = {}
    for root in (folder, *folder.glob("valid/*")):
        episodes = sides["train" if root == folder else f"valid/{root.name}"] = []
        for number in range(len(list(root.glob("*.hdf5")))):
            with h5py.File(root / f"episode_{number}.hdf5") as file:
                keys = ("observations/qpos", "action", "observations/images")
                episodes.append(_hdf5_episode(file, *keys))
    return sides


def _replay_episodes(path):
    assert read_json(path / ".zgroup")["zarr_format"] == 2
    root = zarr.open_group(path, mode="r")
    data = {key: array[:] for key, array in root["data"].arrays()}
    bounds = itertools.pairwise([0, *root["meta/episode_ends"][:]])
    for id_, rows in zip(root["meta/episode_id"][:], itertools.starmap(slice, bounds), strict=True):
        yield {
            "id": id_,
            "state": data["state"][rows],
            "action": data["action"][rows],
            "task": data["task"][rows].tolist(),
            "pictures": {key: values[rows] for key, values in data.items() if values.ndim == 4},
        }


def replay_buffer(folder):
    stores = [folder / "train.zarr", *folder.glob("valid/*.zarr")]
    return {str(s.relative_to(folder).with_suffix("")): list(_replay_episodes(s)) for s in stores}


LOADERS = {
    "lerobot_v21": lerobot_v21,
    "rlds": rlds,
    "robomimic": robomimic,
    "aloha": aloha,
    "zarr": replay_buffer,
}
