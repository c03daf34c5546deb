"""A ROS 2 bag: a folder whose metadata.yaml lists the files of one recording."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pipeline.findings import Unreadable
from pipeline.sources.files import visible

_INDEX = "metadata.yaml"


@dataclass(frozen=True)
class Bag:
    files: list[Path]
    custom_data: dict[str, Any]


def open_bag(path: Path) -> Bag:
    if not path.is_dir():
        return Bag([path], {})
    files = [file for file in visible(path.iterdir()) if file.suffix == ".mcap"]
    try:
        # Without types, every value is text, and none can fail to be plain.
        about = yaml.load((path / _INDEX).read_bytes(), yaml.BaseLoader) or {}
        about = about.get("rosbag2_bagfile_information") or {}
        parts = [Path(name).name for name in about.get("relative_file_paths") or ()]
        custom = about.get("custom_data")
    except (yaml.YAMLError, AttributeError, TypeError):
        remedy = "Copy it again, or write it anew with `ros2 bag reindex`."
        raise Unreadable("unreadable", "It is no index of a bag.", remedy, _INDEX) from None
    for name in parts:
        if path / name not in files:
            problem = f"{_INDEX} lists this part of the bag, but no such MCAP file is there."
            remedy = "Copy the bag again; if its files were renamed, run `ros2 bag reindex`."
            raise Unreadable("file-missing", problem, remedy, name)
    texts = custom.items() if isinstance(custom, dict) else ()
    return Bag(files, {key: value for key, value in texts if isinstance(value, str)})
