"""Unitree's teleoperation recorder: data.json, which names an image per camera and row."""

from pathlib import Path
from typing import Any

from robomill.core.columns import to_column
from robomill.core.episode import FRAME_INDEX, Episode
from robomill.core.findings import Unreadable
from robomill.sources.arrays import Stored
from robomill.sources.declared import Object, declared, declared_rate, read_json, required
from robomill.sources.files import inside
from robomill.sources.folders.contents import add_image_files, lose_files, visible_files
from robomill.sources.folders.table import Fault, Table, is_flat, table_of_records
from robomill.sources.formats import UNITREE_INDEX
from robomill.sources.parts import Parts
from robomill.sources.recording import Recording

# In the order of Unitree's own converter. Earlier recorders say `hand` for `ee`.
_LIMBS = [f"{side}_{part}" for part in ("arm", "ee", "hand") for side in ("left", "right")]
_REPEATS = {"sim_state": "the simulator's own state; `keep` carries it"}
_FILE_GROUPS = ("colors", "depths", "audios")


class UnitreeEpisode(Recording):
    format = "Unitree JSON"

    def survey(self) -> None:
        self.number_by_name(self.path.name)

    def camera_name(self, key: str) -> str:
        return super().camera_name(key.removeprefix("colors/").removeprefix("depths/"))

    def read(self, position: int) -> Episode:
        about = read_json(self.path / UNITREE_INDEX)
        records = about.pop("data", None)
        info = required(Object, about.pop("info", None) or {}, UNITREE_INDEX, "info")
        texts = required(Object, about.pop("text", None) or {}, UNITREE_INDEX, "text")
        if not isinstance(records, list) or not all(isinstance(row, dict) for row in records):
            problem = f"{UNITREE_INDEX} has no list of rows under `data`, as Unitree's has."
            raise Unreadable("unsupported-format", problem, "Correct the path.", UNITREE_INDEX)
        table = table_of_records(UNITREE_INDEX, records)
        parts = Parts(self, table.rows)
        if is_flat(counter := table.columns.pop("idx", None)):
            parts.columns[FRAME_INDEX] = to_column(counter.whole().astype(int))
        files = visible_files(self.path, self.source)
        named = self._add_cameras(table, parts, files) | {UNITREE_INDEX}
        table.columns = parts.usual(table.columns, _REPEATS)
        state_keys = [key for limb in _LIMBS if (key := f"states/{limb}/qpos") in table.columns]
        action_keys = [key for limb in _LIMBS if (key := f"actions/{limb}/qpos") in table.columns]
        table.add_to(parts, self.vector_keys(state_keys, action_keys))
        for name, value in {**texts, **about}.items():
            parts.add_attribute(name, value)
        parts.leave_out("info", "which describes the recorder")
        lose_files(parts, {name: path for name, path in files.items() if name not in named})
        task, names = str(texts.get("goal") or ""), _joint_names(table, info)
        fps = declared_rate(info, UNITREE_INDEX, "image", "fps")
        return parts.episode(state_keys, action_keys, task, fps=fps, names=names, file=table.file)

    def _add_cameras(self, table: Table, parts: Parts, files: dict[str, Path]) -> set[str]:
        """Move the columns that name files out of the table, and return those files."""
        named: set[str] = set()
        for key in [key for key in table.columns if key.split("/")[0] in _FILE_GROUPS]:
            column = table.columns.pop(key)
            cells = column if isinstance(column, list) else []
            names = [str(inside(Path(), cell)) for cell in cells]
            named.update(names)
            if key.startswith("audios/"):
                parts.lose(key, "which is audio")
            elif key.startswith("depths/") and names and names[0].endswith(".jpg"):
                parts.lose(key, "depth in JPEG, which cannot hold distances", as_camera=True)
            elif parts.is_wanted(key, as_camera=True):
                with parts.attempting(key):
                    if not names:
                        why = column if isinstance(column, Fault) else Fault("as it names no files")
                        raise table.refusal(key, why)
                    add_image_files(parts, key, names, files)
        return named


def _joint_names(table: Table, info: Object) -> dict[str, list[str]]:
    """The recorder lists the same joints whatever hand is mounted, so they may not fit."""
    listed = declared(dict[str, list[Any] | None], info, UNITREE_INDEX, "joint_names", default={})
    names = {}
    for key, column in table.columns.items():
        if key.endswith("/qpos") and isinstance(column, Stored) and len(column.shape) == 2:
            limb, width = key.split("/")[-2], column.shape[1]
            own = [str(name) for name in listed.get(limb) or ()]
            names[key] = own if len(own) == width else [f"{limb}_{at}" for at in range(width)]
    return names
