"""Settings for the calls that take paths instead of a settings file."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from pipeline.errors import SettingsError
from pipeline.settings import Settings, Source, parse_settings

PathLike = str | os.PathLike[str]
Options = Mapping[str, Any]

# For looking at data whose units are not known yet.
ANY_ACTION = (-1e30, 1e30)
_OF_THE_EMBODIMENT = {"image_size": "image_size", "resample": "fps"}
_OF_THE_CALL = ("sources", "output", "path", "hub", "embodiment", "embodiments")


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[Path]:
    found = [Path(paths)] if isinstance(paths, str | os.PathLike) else list(map(Path, paths))
    for path in found:
        if not path.exists():
            raise SettingsError(f"Nothing is at {path}.")
    return found


def source_names(paths: Sequence[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise SettingsError(f"{path} is given twice.")
    for path in map(Path.absolute, paths):
        shown = path.resolve() if path.name in ("", "..") else path
        # An RLDS dataset's own folder is named by its version.
        stem = shown.parent.name if re.fullmatch(r"[\d.]+\.\d+", shown.name) else shown.name
        stem = re.sub(r"(\.(hdf5|h5|mcap|zarr|zip))+$", "", stem)
        base = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[:90] or "source"
        names = itertools.chain([base], (f"{base}_{number}" for number in itertools.count(2)))
        named[next(name for name in names if name not in named)] = path
    return named


def settings_for(paths: Sequence[Path], options: Options, output: Path) -> Settings:
    """An option is a key of the settings file, of a source, or `image_size` or `resample`."""
    top, source, embodiment = {}, {}, {}
    for key, value in options.items():
        if key in _OF_THE_EMBODIMENT:
            embodiment[_OF_THE_EMBODIMENT[key]] = value
        elif key in Settings.model_fields and key not in _OF_THE_CALL:
            top[key] = value
        else:
            source[key] = value
    name = source.get("embodiment") or "default"
    sources = {name: {**source, "path": str(path)} for name, path in source_names(paths).items()}
    given = {**top, "sources": sources, "embodiments": {name: embodiment}, "output": output}
    settings = parse_settings(given, Path.cwd(), "Wrong options")
    if len(paths) > 1:
        _refuse_bare_numbers(*next(iter(settings.sources.items())))
    return settings


def _refuse_bare_numbers(name: str, source: Source) -> None:
    entries = () if isinstance(source.exclude_episodes, dict) else source.exclude_episodes
    for entry in entries:
        if re.fullmatch(r"\d{1,15}( ?- ?\d{1,15})?", str(entry)):
            raise SettingsError(
                f"exclude_episodes: each of the paths may have an episode {entry}. Give its id, "
                f"or say which, as in `exclude_episodes: {{{name}: [{entry}]}}`."
            )
