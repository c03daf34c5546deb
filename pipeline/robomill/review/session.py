"""Keep a snapshot of the catalog, and take a new one in the background when it is due."""

import contextlib
import contextvars
import os
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Self

from robomill import log
from robomill.api.options import Options, project_meant, settings_for
from robomill.core.errors import RobomillError, SettingsError
from robomill.review.edits_file import EditsFile, version_of
from robomill.review.snapshot import Snapshot
from robomill.stages.cache import Glance
from robomill.stages.inputs import EDITS_FILE, Inputs
from robomill.stages.opening import open_inputs
from robomill.stages.project import Project
from robomill.stages.saved import verdict_file

# After an edit, wait this many times as long as a load takes, so that loads slow no reviewing.
_PATIENCE = 4
_LONGEST_WAIT_SECONDS = 30


class Session:
    def __init__(self, open_inputs: Callable[[], Inputs]) -> None:
        """The inputs are those of a project, or of bare paths with a temporary output."""
        self._open_inputs = open_inputs
        self._inputs, self._settings_version = self._open(), ""
        self._edits: EditsFile | None = None
        self.snapshot: Snapshot | None = None
        self.is_asked = True  # For a new load.
        self._problem: str | None = None
        self._is_loading = self._is_waiting = False
        self._tried_marks: list[str] = []
        self._tried_edits = self._seen_edits = ""
        self._seen_at = self._load_seconds = 0.0
        self._lock = threading.Lock()
        self._context = contextvars.copy_context()  # It says whether remedies name flags.

    @classmethod
    def of(
        cls, paths: Sequence[Path], settings_file: Path | None, options: Options, scratch: Path
    ) -> Self:
        """For a command that takes a project or recordings."""
        if path := project_meant(paths, settings_file, options):
            return cls(partial(open_inputs, path))
        options = dict(options)
        edits = Path(str(options.pop("edits", EDITS_FILE))).expanduser().absolute()
        return cls(partial(Inputs, settings_for(paths, options, scratch), usual_edits=edits))

    def _open(self) -> Inputs:
        inputs = self._open_inputs()
        if inputs.manifest:
            raise SettingsError("A version cannot be edited. Name the settings file instead.")
        if inputs.settings_file:
            inputs.require_apart(inputs.workspace.root)
        return inputs

    @property
    def inputs(self) -> Inputs:
        """While the settings are broken, the last good ones say where things lie."""
        if (version := version_of(self._inputs.settings_file)) != self._settings_version:
            self._settings_version = version
            with contextlib.suppress(SettingsError):
                self._inputs = self._open()
        return self._inputs

    @property
    def edits(self) -> EditsFile:
        path = self.inputs.edits_file
        assert path is not None
        if self._edits is None or self._edits.path != path:
            self._edits = EditsFile(path)
        return self._edits

    def _marks(self) -> list[str]:
        """They change with the settings, and with each run."""
        path, workspace = self.inputs.settings_file, self.inputs.workspace
        return list(map(version_of, (path, workspace.manifest, verdict_file(workspace))))

    def poll(self) -> dict[str, object]:
        """Return the state for the page. Only a page that is open causes a load."""
        with self._lock:
            version, now = version_of(self.edits.path), time.monotonic()
            if version != self._seen_edits:
                self._seen_edits, self._seen_at = version, now
            patience = min(_PATIENCE * self._load_seconds, _LONGEST_WAIT_SECONDS)
            is_edited = version != self._tried_edits and now - self._seen_at > patience
            is_due = self.is_asked or is_edited or self._marks() != self._tried_marks
            if is_due and not self._is_loading:
                self._is_loading = True
                run = self._context.copy().run
                threading.Thread(target=run, args=[self._load_in_background], daemon=True).start()
            return {
                "generation": self.snapshot and self.snapshot.generation,
                "is_loading": self._is_loading,
                "is_waiting": self._is_loading and self._is_waiting,  # For a run to end.
                "problem": self._problem,
                "edits_version": version,
                "is_writable": _is_writable(self.edits.path),
            }

    def load(self) -> None:
        """A first snapshot is taken even during a run. A later one waits for the run's end."""
        is_busy = self.inputs.workspace.is_busy()
        wait = self.snapshot is not None or not is_busy
        self.is_asked, self._is_waiting = not wait, wait and is_busy
        self._tried_marks, self._tried_edits = self._marks(), version_of(self.edits.path)
        start, is_first = time.monotonic(), self.snapshot is None  # That may ingest everything.
        self.snapshot = _snapshot_of(self._open(), wait)
        if not (self._is_waiting or is_first):
            self._load_seconds = time.monotonic() - start

    def _load_in_background(self) -> None:
        problem = None
        try:
            self.load()
        except (RobomillError, OSError) as error:
            problem = str(error)
        except Exception as error:
            log.exception("The catalog could not be loaded.")
            problem = f"The catalog could not be loaded: {error!r}"
        with self._lock:
            self._problem, self._is_loading = problem, False
            self.is_asked &= problem is None


def _is_writable(file: Path) -> bool:
    return os.access(next(p for p in file.resolve().parents if os.path.exists(p)), os.W_OK)


def _snapshot_of(inputs: Inputs, wait: bool) -> Snapshot:
    if inputs.settings_file is None:
        return Snapshot(Project(inputs, Glance(inputs, inputs.workspace.root)))
    # A cluster's workers ingest without the lock, so holding it would not keep the cache ours.
    if wait and not inputs.settings.cluster:
        with inputs.workspace.locked():
            return Snapshot(Project(inputs))
    with contextlib.ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        snapshot = Snapshot(Project(inputs, Glance(inputs, scratch)))
        weakref.finalize(snapshot, stack.pop_all().close)  # Similar episodes are found in there.
        return snapshot
