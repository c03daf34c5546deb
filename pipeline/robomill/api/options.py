"""Settings for the calls that take paths instead of a settings file."""

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from robomill.core.address import address_in, is_address
from robomill.core.errors import SettingsError
from robomill.core.findings import listed
from robomill.core.settings import Settings, Source, find_settings_file, parse_settings
from robomill.core.settings.changes import EXCLUDE
from robomill.core.settings.places import NOT_LOCAL
from robomill.report.spelling import spelled
from robomill.sources.bag_parts import one_for_each_take

PathLike = str | os.PathLike[str]
Paths = PathLike | Iterable[PathLike]
Options = Mapping[str, Any]

_OF_THE_EMBODIMENT = {"image_size": "image_size", "resample": "fps"}
_OF_THE_CALL = ("sources", "output", "path", "hub", "embodiment", "embodiments")
_OF_A_PROJECT = (
    "keep_versions", "windows", "videos", "frame_cache", "mixtures", "schedule", "sensor",
    "publish", "mirror", "cluster",
)  # fmt: skip


def as_paths(paths: Paths) -> list[Path]:
    """An address becomes a path too, which `_place_of` reads."""
    given = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    if "" in given:  # `Path` would make it the current folder.
        raise SettingsError("A path is empty.")
    for path in given:
        if "path" in _place_of(path) and not (is_address(path) or Path(path).exists()):
            raise SettingsError(f"Nothing is at {path}.")
    return list(map(Path, given))


def _place_of(path: PathLike) -> dict[str, str]:
    """The settings that say where a source is."""
    if on_hub := re.fullmatch(r"hf:/+datasets/([\w.-]+/[\w.-]+)(?:@(.+))?", str(path)):
        return {"hub": on_hub[1]} | ({"revision": on_hub[2]} if on_hub[2] else {})
    return {"path": str(address_in(path) or path)}


def project_meant(
    paths: Sequence[Path], settings_file: PathLike | None, options: Options
) -> Path | None:
    """For a call that takes a project or recordings: the settings file, or None for recordings."""
    if paths and settings_file:
        raise SettingsError("Give either paths or a settings file.")
    if len(paths) == 1 and paths[0].suffix in (".yaml", ".yml") and paths[0].is_file():
        settings_file = paths[0]
    elif paths:
        return None
    if options:
        raise SettingsError(f"{listed(options)}: without paths, the settings file decides these.")
    return find_settings_file(Path(settings_file) if settings_file else None)


def local_output(output: PathLike) -> Path:
    if is_address(output):
        raise SettingsError(f"output: {NOT_LOCAL}.")
    return Path(output).resolve()


def source_names(paths: Sequence[Path]) -> dict[str, Path]:
    named: dict[str, Path] = {}
    for path, count in Counter(path.resolve() for path in paths).items():
        if count > 1:
            raise SettingsError(f"{path} is given twice.")
    for path in (path if is_address(path) else path.absolute() for path in paths):
        shown = path.resolve() if path.name in ("", "..") else path
        # An RLDS dataset's own folder is named by its version.
        stem = shown.parent.name if re.fullmatch(r"[\d.]+\.\d+", shown.name) else shown.name
        stem = re.sub(r"(\.(hdf5|h5|mcap|zarr|zip))+$", "", stem)
        base = re.sub(r"[^A-Za-z0-9_-]+", "_", stem).strip("_-")[:90] or "source"
        names = itertools.chain([base], (f"{base}_{number}" for number in itertools.count(2)))
        named[next(name for name in names if name not in named)] = path
    return named


def settings_for(paths: Paths, options: Options, output: Path) -> Settings:
    """An option is a key of the settings file, of a source, or `image_size` or `resample`.

    `SOURCE.KEY` is a source's key for one of the paths only.
    """
    top, source, embodiment = {}, {}, {}
    named = source_names(as_paths(paths))
    own: dict[str, dict[str, Any]] = {name: {} for name in named}
    for key, value in options.items():
        if "." in key:
            name, _, inner = key.partition(".")
            if name not in named or inner in _OF_THE_CALL:
                raise SettingsError(
                    f"{key}: before the dot stands the name of a path ({listed(named)}), and after "
                    "it a setting of how that path is read."
                )
            own[name][inner] = value
        elif key in _OF_A_PROJECT:
            raise SettingsError(f"{key} has an effect only in a settings file, for `robomill run`.")
        elif key in _OF_THE_EMBODIMENT:
            embodiment[_OF_THE_EMBODIMENT[key]] = value
        elif key in Settings.model_fields and key not in _OF_THE_CALL:
            top[key] = value
        else:
            source[key] = value
    name = source.get("embodiment") or "default"
    sources = {n: {**source, **own[n], **_place_of(path)} for n, path in named.items()}
    given = {**top, "sources": sources, "embodiments": {name: embodiment}, "output": output}
    settings = parse_settings(given, Path.cwd(), "Wrong options")
    if len(named) > 1 and "exclude_episodes" in source:
        first = next(iter(named))
        _refuse_bare_numbers(first, Source.model_validate({**source, "path": first}))
    joined = {n: named[n] for n, s in settings.sources.items() if s.join_parts and not s.reader}
    repeats = set(joined.values()).difference(one_for_each_take(joined.values()))
    kept = {name: own for name, own in settings.sources.items() if named[name] not in repeats}
    return settings.model_copy(update={"sources": kept})


def _refuse_bare_numbers(name: str, source: Source) -> None:
    given = source.exclude_episodes
    for entry in given.get("", ()) if isinstance(given, dict) else given:
        if re.fullmatch(r"\d{1,15}( ?- ?\d{1,15})?", str(entry)):
            raise SettingsError(
                f"`exclude_episodes`: each of the paths may have an episode {entry}. Give its id, "
                f"or the path's name too, as in `{spelled({EXCLUDE: {name: [entry]}})}`."
            )
