"""Load and run the user's own functions, which the settings name as `file.py:function`."""

import ast
import contextlib
import importlib
import os
import sys
import threading
import traceback
import types
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from robomill.core import user_files
from robomill.core.digest import digest_of
from robomill.core.errors import SettingsError, SourceChanged
from robomill.core.findings import Unreadable, listed
from robomill.core.named_files import named_files

_OUR_PACKAGES = ("robomill", "dagster_robomill")
_loading = threading.RLock()
_modules: dict[Path, tuple[object, types.ModuleType]] = {}  # With what each was loaded for.


class UserCodeError(SettingsError):
    """The user's own function failed. That says nothing about the data, and is not remembered."""


def check_reference(reference: str) -> str:
    file, _, name = (part.strip() for part in reference.rpartition(":"))
    if not (file.endswith(".py") and name.isidentifier()):
        raise ValueError(f"'{reference}' must be written as file.py:function")
    return f"{file}:{name}"


def anchored(reference: str, base: Path) -> str:
    """Return the reference with an absolute path. A relative one starts at `base`."""
    file, _, name = reference.rpartition(":")
    return f"{os.path.abspath(base / os.path.expanduser(file))}:{name}"


def name_of(reference: str) -> str:
    return reference.rpartition(":")[2]


def label_of(reference: str) -> str:
    """Without the folder, so that it may go into keys and outputs."""
    return Path(reference).name


@dataclass(frozen=True)
class UserFunction:
    """Can be sent to another process, which loads the same code or refuses."""

    path: Path
    name: str
    files: tuple[Path, ...]  # Its own, and the modules beside it that it imports.
    digest: str
    log: user_files.FileLog  # Of all other files that it reads.

    @classmethod
    def named(cls, reference: str, log: user_files.FileLog) -> "UserFunction":
        """Read the code that an anchored reference names, without running it."""
        file, _, name = reference.rpartition(":")
        files = _files_of(Path(file))
        return cls(Path(file), name, tuple(files), _digest(files), log)

    @property
    def label(self) -> str:
        return f"{self.path.name}:{self.name}"

    @property
    def code_key(self) -> str:
        """For manifests. It does not depend on where the file lies."""
        return f"{self.label}@{self.digest}"

    @property
    def key(self) -> str:
        """For caches. It also changes with any file that the code has read."""
        return self.code_key + self.log.salt

    def load(self) -> Callable[..., Any]:
        with _loading:
            if self.path not in _modules or _modules[self.path][0] != (self.digest, self.log):
                _modules[self.path] = (self.digest, self.log), self._import()
            names = vars(_modules[self.path][1])
        if not callable(names.get(self.name)):
            functions = [key for key in names if isinstance(names[key], types.FunctionType)]
            raise SettingsError(
                f"{self.path} has no function {self.name}. Its functions: {listed(functions)}."
            )
        function: Callable[..., Any] = names[self.name]
        return function

    @contextlib.contextmanager
    def running(self, when: str, recording: Path | None = None) -> Iterator[None]:
        """Put around a call. Unreadable passes: the function met data that cannot be read."""
        try:
            with user_files.reading(recording):
                yield
        except (Unreadable, CancelledError, UserCodeError, SourceChanged):
            raise
        except (Exception, SystemExit) as error:
            trace = traceback.TracebackException.from_exception(error)
            while trace.stack and trace.stack[0].filename not in user_files.code_files:
                del trace.stack[0]
            text = "".join(trace.format()).rstrip()
            raise UserCodeError(f"{self.label} failed {when}:\n{text}") from None
        finally:
            self.log.note_opened(self.files)

    def _import(self) -> types.ModuleType:
        files = _files_of(self.path)
        if _digest(files) != self.digest:
            raise SourceChanged(f"{self.path} changed during the run. Run again.")
        user_files.watch_opened_files()
        user_files.code_files.update(map(str, files))
        # A worker lives through many runs, and must not keep what an earlier one imported.
        for name, known in list(sys.modules.items()):
            if name != "__main__" and _file_of(known) in user_files.code_files:
                del sys.modules[name]
        module = types.ModuleType(f"robomill_user_{self.digest}")
        module.__file__ = str(self.path)
        sys.modules[module.__name__] = module  # Dataclasses look their module up there.
        with _importing_from(self.path.parent), self.running("as it was loaded"):
            exec(compile(self.path.read_bytes(), self.path, "exec"), vars(module))
            _note_named_files(files, self.log.output)
        return module


@contextlib.contextmanager
def _importing_from(folder: Path) -> Iterator[None]:
    """The folder comes first, as for a script, and then last, for imports inside functions."""
    was_off, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(folder))
    importlib.invalidate_caches()
    try:
        yield
    finally:
        sys.dont_write_bytecode = was_off
        sys.path.remove(str(folder))
        if str(folder) not in sys.path:
            sys.path.append(str(folder))


def _digest(files: list[Path]) -> str:
    return digest_of([file.read_bytes().hex() for file in files])


def _file_of(module: object) -> str:
    file = getattr(module, "__dict__", {}).get("__file__")
    return os.path.abspath(file) if isinstance(file, str) else ""


def _files_of(path: Path) -> list[Path]:
    files = [path]
    for file in files:
        for level, parts in _imports_in(file):
            start = file.parents[min(level, len(file.parents)) - 1] if level else path.parent
            stem = start.joinpath(*parts)
            found = (stem.with_name(f"{stem.name}.py"), stem / "__init__.py")
            files += [other for other in found if other not in files and other.is_file()]
    return files


def _note_named_files(own: list[Path], output: Path) -> None:
    """Note what the audit hook misses: modules imported earlier, and files that C code opens."""
    files, named = list(own), set[tuple[str, bool]]()
    loaded = {_file_of(module): module for module in list(sys.modules.values())}
    for file in files:
        modules = (sys.modules.get(".".join(parts)) for _, parts in _imports_in(file))
        for other in filter(user_files.is_users, map(_file_of, modules)):
            if other.endswith(".py") and Path(other) not in files:
                files.append(Path(other))
                user_files.used(other)
        values = getattr(loaded.get(str(file)), "__dict__", {})
        named.update(named_files(_nodes_in(file), file.parent, values))
    for place, _ in named:
        is_written = (place, True) in named or Path(place).is_relative_to(output)
        if not is_written and user_files.is_users(place):
            user_files.used(place)


def _nodes_in(file: Path) -> Iterator[ast.AST]:
    try:
        return ast.walk(ast.parse(file.read_bytes(), file))
    except OSError as error:
        raise SettingsError(f"Cannot read the code in {file}: {error.strerror}.") from None
    except (SyntaxError, ValueError) as error:
        text = "".join(traceback.format_exception_only(error)).rstrip()
        raise UserCodeError(f"{file} is not Python saved as UTF-8:\n{text}") from None


def _imports_in(file: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each module that the file imports, and its packages: leading dots, and name."""
    for node in _nodes_in(file):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, package = getattr(node, "level", 0), getattr(node, "module", None) or ""
            for alias in node.names:
                parts = f"{package}.{alias.name}".strip(".").split(".")
                if level or parts[0] not in _OUR_PACKAGES:
                    yield from ((level, parts[: n + 1]) for n in range(len(parts)))
