"""The modules, data files and folders that the user's code reads, which show only as it runs.

Each is noted in a log, before any result that rests on it is cached. Once a noted file has
changed, results and notes go under another salt.
"""

import contextlib
import functools
import inspect
import json
import os
import sys
import sysconfig
import threading
import uuid
from collections.abc import Collection, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from robomill.core.digest import digest_of, file_digest
from robomill.core.errors import SourceChanged

_ENGINE = f"{Path(__file__).parents[1]}/"
_OF_THE_SYSTEM = (_ENGINE, f"{sysconfig.get_path('stdlib')}/", "/proc/", "/sys/", "/dev/")
_IN_MEMORY = "/dev/shm/"  # An ordinary folder, among the devices.
_EVENTS = ("open", "os.listdir", "os.scandir", "os.mkdir")
_LISTERS = ("os", "glob", "pathlib")  # Other libraries list folders for their own ends.
_UNLISTED = (b".", b"__pycache__")
_lock = threading.RLock()

# These are global because the audit hook that reports opened files is.
code_files: set[str] = set()
_all_recordings: set[Path] = set()
_recordings: ContextVar[set[Path]] = ContextVar("recordings")
_opened: dict[str, bool] = {}  # Not yet noted, and whether each was written.
_written: set[Path] = set()


def is_users(file: str) -> bool:
    is_installed = "/site-packages/" in file or "/dist-packages/" in file
    return not is_installed and (file.startswith(_IN_MEMORY) or not file.startswith(_OF_THE_SYSTEM))


def used(file: str, is_written: bool = False) -> None:
    _opened[file] = is_written or _opened.get(file, False)
    if file.endswith(".py"):
        code_files.add(file)


@functools.cache
def watch_opened_files() -> None:
    sys.addaudithook(_on_event)


@contextlib.contextmanager
def reading(recording: Path | None) -> Iterator[None]:
    """A recording's content is part of its own key already, but of no other's."""
    own = {recording} if recording else set()
    _all_recordings.update(own)
    token = _recordings.set(own)
    try:
        yield
    finally:
        _recordings.reset(token)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or isinstance(arguments[0], int):
        return
    frame, is_direct = inspect.currentframe(), True
    while frame := frame and frame.f_back:
        caller = frame.f_code.co_filename
        if caller.startswith(_ENGINE):
            return
        if os.path.normpath(caller) in code_files:
            break
        is_direct &= frame.f_globals.get("__name__", "").partition(".")[0] in _LISTERS
    if not frame or not is_users(file := os.path.abspath(os.fsdecode(arguments[0] or "."))):
        return
    recordings = _recordings.get(_all_recordings)  # A thread that the code started has none.
    if event == "open" and not os.path.isdir(file):
        if "/__pycache__/" in file or (sys.pycache_prefix and file.startswith(sys.pycache_prefix)):
            raise PermissionError("Stored bytecode can hide an edit within the same second.")
        if recordings.isdisjoint([Path(file), *Path(file).parents]):
            used(file, bool(arguments[2] & (os.O_WRONLY | os.O_CREAT)))
    elif event == "os.mkdir":
        used(file, is_written=True)
    # What a reader lists changes with each new recording, and all would be read again.
    elif event != "open" and is_direct and not recordings:
        used(file)


def content_of(file: Path) -> str:
    if os.path.isdir(file):
        names = (name for name in os.listdir(os.fsencode(file)) if not name.startswith(_UNLISTED))
        return digest_of(sorted(name.hex() for name in names))
    return file_digest(file) if os.path.isfile(file) else ""


@dataclass(frozen=True)
class _Note:
    name: str  # From the output folder, so that it holds when the project is moved.
    state: str
    content: str | None  # None for a file that the code writes itself.


@dataclass(frozen=True)
class FileLog:
    output: Path
    salt: str = ""
    run: str = field(default_factory=lambda: uuid.uuid4().hex)  # Each loads the code anew.

    @classmethod
    def of(cls, output: Path) -> "FileLog":
        """Return the log whose files are all as they were noted."""
        log = cls(output)
        while changed := {
            note.name: content
            for note in log._notes()
            if (content := log._content_now(note)) != note.content
        }:
            log = replace(log, salt=digest_of(log.salt, changed))
        return log

    @property
    def _folder(self) -> Path:
        return self.output / ".robomill/code" / (self.salt or "first")

    def _notes(self) -> list[_Note]:
        return [_read(file) for file in sorted(self._folder.glob("*.json"))]

    def _content_now(self, note: _Note) -> str | None:
        file = Path(os.path.normpath(self.output / note.name))
        is_known = note.content is None or note.state == _state(file)
        return note.content if is_known else content_of(file)

    def contents(self) -> dict[str, str]:
        return dict(sorted((note.name, note.content) for note in self._notes() if note.content))

    def require_as(self, contents: dict[str, str]) -> None:
        for name, content in contents.items():
            if content_of(file := Path(os.path.normpath(self.output / name))) != content:
                raise SourceChanged(f"{file} is not what this version was built with.")

    def note_opened(self, known: Collection[Path]) -> None:
        """`known` files are part of a key already."""
        with _lock:
            while _opened:
                name, is_written = _opened.popitem()
                file = Path(name)
                if file not in known and file not in _written:
                    self._note(file, is_written)

    def _note(self, file: Path, is_written: bool) -> None:
        name = os.path.relpath(file, self.output)
        saved = self._folder / f"{digest_of(os.fsencode(name).hex())}.json"
        if is_written:
            _written.add(file)
            if saved.exists():
                _write(saved, _Note(name, "", None))
        elif not saved.exists():
            _write(saved, _Note(name, _state(file), content_of(file)))
        elif self._content_now(note := _read(saved)) != note.content:
            raise SourceChanged(f"{file} changed during the run. Run again.")


def _state(file: Path) -> str:
    status = file.stat() if os.path.exists(file) else None
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}" if status else ""


def _read(saved: Path) -> _Note:
    return _Note(**json.loads(saved.read_bytes()))


def _write(saved: Path, note: _Note) -> None:
    saved.parent.mkdir(parents=True, exist_ok=True)
    with saved.with_suffix(f".{os.getpid()}").open("w") as partial:
        json.dump(vars(note), partial)
        partial.flush()
        os.fsync(partial.fileno())
    os.replace(partial.name, saved)
