"""ROS 1 bags and the SQLite files of ROS 2 bags, through the rosbags library."""

import contextlib
import functools
import re
import struct
import threading
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from rosbags import rosbag1, rosbag2

from robomill.core.errors import raise_machine_fault
from robomill.core.findings import Unreadable
from robomill.sources.files import rule_out_the_disk
from robomill.sources.logs.log import Entry, Log
from robomill.sources.logs.ros_types import decoder

_COPY_AGAIN = "Copy the bag again."
_REINDEX = "Copy it again; if its recorder was killed, run `rosbag reindex` on a copy."


class RosBag:
    def __init__(self, log: Log, path: Path, name: str, is_ros1: bool) -> None:
        if not is_ros1:
            path = _whole_database(log, path, name)
        self._path, self._name = path, name
        self._reader: Any = rosbag1.Reader(path) if is_ros1 else rosbag2.Reader(path)
        encoding, self._remedy = ("ros1", _REINDEX) if is_ros1 else ("cdr", _COPY_AGAIN)
        self._decoder = functools.cache(functools.partial(decoder, encoding=encoding, log=log))
        self._lock = threading.Lock()  # All cameras read through one file.
        with self._naming_damage():
            self._reader.open()
        log.callback(self._reader.close)
        log.format, log.has_publish_times = "ROS 1 bag" if is_ros1 else "ROS 2 bag", False
        log.spans[name] = lambda: range(self._reader.start_time, self._reader.end_time)
        for connection in self._reader.connections:
            log.types[connection.topic] = connection.msgtype.rpartition("/")[2]
            if connection.msgcount:
                log.spoken.add(connection.topic)

    @contextlib.contextmanager
    def _naming_damage(self) -> Iterator[None]:
        """rosbags meets damage with assertions, and passes on the errors of three codecs."""
        try:
            yield
        except Exception as error:
            raise_machine_fault(error)
            rule_out_the_disk(self._path)
            cause = str(error).replace(str(self._path), self._name).rstrip(".")
            code = "file-truncated" if "index" in cause else "unreadable"
            problem = f"The bag is damaged or cut off: {cause or type(error).__name__}."
            raise Unreadable(code, problem, self._remedy, self._name) from None

    def entries(self, topics: Collection[str]) -> Iterator[Entry]:
        chosen = [own for own in self._reader.connections if own.topic in topics and own.msgcount]
        decoders = {c.id: self._decoder(c.topic, c.msgtype, c.msgdef.data) for c in chosen}
        messages = self._reader.messages(chosen) if chosen else iter(())
        while True:
            with self._lock, self._naming_damage():
                own, time, data = next(messages, (None, 0, b""))
            if own is None:
                return
            yield Entry(own.topic, time, time, data, decoders[own.id])


def _whole_database(log: Log, path: Path, name: str) -> Path:
    """Refuse an SQLite file that lacks messages, and return a path to it that rosbags can open."""
    journal = Path(f"{path.resolve()}-wal")
    if journal.is_file() and journal.stat().st_size:
        problem = f"Messages wait in {journal.name}: the recorder still runs, or was killed."
        remedy = "Stop it, or run `sqlite3 FILE 'PRAGMA wal_checkpoint'` on the .db3 file."
        raise Unreadable("file-truncated", problem, remedy, name)
    if (size := path.stat().st_size) < (declared := _declared_size(path)):
        problem = f"The bag is cut off: it has {size:,} of {declared:,} bytes."
        raise Unreadable("file-truncated", problem, _COPY_AGAIN, name)
    if not re.search("[?#%]", str(path)):  # rosbags puts the path into a URI as it is.
        return path
    link = log.scratch_file("log.db3")
    link.symlink_to(path.resolve())
    return link


def _declared_size(path: Path) -> int:
    """SQLite reads what is missing of its last page as zeros."""
    with path.open("rb") as file:
        header = file.read(32)
    if len(header) < 32 or not header.startswith(b"SQLite"):
        return 0
    page_size, pages = struct.unpack(">H10xI", header[16:])
    return int(pages * (65_536 if page_size == 1 else page_size))
