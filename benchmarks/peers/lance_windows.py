"""Print the seconds that lerobot-lancedb takes for batches of windows: DATASET BATCHES.json."""

import json
import sys
from pathlib import Path

from lerobot_lancedb import LanceDBDataset

from benchmarks.batches import seconds_to_read

_ENOUGH_DECODERS = 64  # The default of 16 would close and open the video files all the time.


def open_windows(folder: Path) -> LanceDBDataset:
    """Item n is robomill's window n: 16 steps from one before the frame, 2 with pictures."""
    info = json.loads((folder / "meta/info.json").read_bytes())
    times = [(step - 1) / info["fps"] for step in range(16)]
    cameras = [key for key, feature in info["features"].items() if feature["dtype"] == "video"]
    return LanceDBDataset(
        root=folder,
        delta_timestamps={"action": times, "observation.state": times}
        | dict.fromkeys(cameras, times[:2]),
        return_uint8=True,
        video_decoder_cache_size=_ENOUGH_DECODERS,
    )


if __name__ == "__main__":
    batches = json.loads(Path(sys.argv[2]).read_bytes())
    print(seconds_to_read(open_windows(Path(sys.argv[1])).__getitems__, batches))
