"""The data files that code names. No hook sees C code open one, or a look whether it exists."""

import ast
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

_FILE_NAME = re.compile(r"[^\0\n]*\w\.\w{2,12}")
# The hook sees these read, so only their arrival is of interest. Code may well name the settings.
_READ_BY_PYTHON = (".py", ".yaml", ".yml", ".json", ".txt")
_WRITING = re.compile(r"write|save|^to_", re.I)
_WRITING_MODE = re.compile(r"[wax][bt+]*")


def named_files(
    nodes: Iterable[ast.AST], folder: Path, values: Mapping[str, object]
) -> Iterator[tuple[str, bool]]:
    """Yield each, and whether it is written there. `values` are the module's globals."""
    for node in nodes:
        is_written = isinstance(node, ast.Call) and _writes(node)
        for own in ast.walk(node) if is_written else [node]:
            value = values.get(own.id) if isinstance(own, ast.Name) else getattr(own, "value", None)
            if isinstance(value, str | Path) and _FILE_NAME.fullmatch(text := str(value)):
                # A text that starts with a slash may be the end of an f-string.
                for place in (text, folder / text.lstrip("/")):
                    if not (text.endswith(_READ_BY_PYTHON) and os.path.exists(place)):
                        yield os.path.abspath(place), is_written


def _writes(call: ast.Call) -> bool:
    given = (*call.args[-1:], *(own.value for own in call.keywords if own.arg == "mode"))
    modes = (str(own.value) for own in given if isinstance(own, ast.Constant))
    name = ast.unparse(call.func).rpartition(".")[2]
    return bool(_WRITING.search(name)) or any(map(_WRITING_MODE.fullmatch, modes))
