"""Read each export by its format's own rules, with no code of the product.

A loader returns {side: [episode]}. An episode has `id`, `state`, `action`, `task` and `pictures`.
"""

import json

import numpy as np
import pyarrow.parquet as pq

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


LOADERS = {"lerobot_v21": lerobot_v21}
