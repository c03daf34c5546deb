"""Flags that stand in for a source's settings in the commands that take no settings file."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import click

from robomill.core.address import is_address


class Setting(click.Option):
    """A flag that stands for the setting of its name."""


class _Place(click.Path):
    """An address would otherwise be taken for a folder named `s3:`."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not is_address(value):
            return super().convert(value, param, ctx)
        if not self.dir_okay:
            self.fail("this takes a local file. Download it first.", param, ctx)
        if not self.exists:
            self.fail(
                "this takes a local path. To have finished versions uploaded, set `mirror` in a "
                "settings file.",
                param,
                ctx,
            )
        return Path(value)


EXISTING = _Place(exists=True, path_type=Path)
LOCAL_FILE = _Place(exists=True, dir_okay=False, path_type=Path)
NEW = _Place(path_type=Path)
_EXCLUDE = "exclude_episodes"
# Lists whose items add up. Any other list, such as a range or a size, is one value.
_ADDING_UP = (
    _EXCLUDE, "drop", "keep", "state", "action", "table", "splits", "transforms", "checks",
    "gone_episodes",
)  # fmt: skip
# Flags for a key inside a setting.
_NESTED = {
    "video_file_mb": ("merge", "video_file_mb"),
    "data_file_mb": ("merge", "data_file_mb"),
    "valid_fraction": ("valid", "fraction"),
    "valid_split": ("valid", "split"),
}


def _pairs(_: click.Context, option: click.Parameter, values: tuple[str, ...]) -> list[list[str]]:
    if not all("=" in value for value in values):
        raise click.BadParameter(f"write it as {option.metavar}")
    return [value.split("=", 1) for value in values]


def _many(flag: str, metavar: str, text: str, *name: str) -> Setting:
    parse, text = _pairs if "=" in metavar else None, f"{text} Repeatable."
    return Setting([flag, *name], multiple=True, metavar=metavar, callback=parse, help=text)


DEEP = Setting(["--deep"], is_flag=True, help="Also decode every image.")
CURATE = Setting(["--curate"], flag_value="drop", help="Leave out episodes that harm training.")
READING = (
    Setting(["--action-range"], type=(float, float), metavar="LO HI", help="Default: -1 1."),
    Setting(["--fps"], type=float, help="Frame rate, where the format stores none."),
    Setting(["--task"], help="Task text for every episode."),
    _many("--state", "KEY", "Part of the state."),
    _many("--action", "KEY", "Part of the action."),
    _many("--camera", "NAME=KEY", "Use only these cameras.", "cameras"),
    _many("--rename", "OLD=NEW", "Rename a column or camera."),
    _many("--drop", "KEY", "Leave a column or camera out."),
    _many("--keep", "KEY", "Carry a key that is not read by default."),
    _many("--exclude", "EPISODE", "Leave out a number, id, file or NAME:NUMBER.", _EXCLUDE),
    Setting(["--retime"], is_flag=True, help="Derive times from frame numbers."),
    _many("--set", "KEY=VALUE", "Any other setting, as YAML; NAME.KEY for one path.", "others"),
)
MERGING = (
    Setting(
        ["--on-invalid"],
        type=click.Choice(["fail", "quarantine"]),
        help="Stop (the default), or leave bad episodes out.",
    ),
    Setting(["--max-bad-share"], type=float, help="The most that quarantine may leave out."),
    Setting(
        ["--on-duplicate"],
        type=click.Choice(["keep", "drop"]),
        help="For exact copies. Default: keep.",
    ),
    Setting(["--image-size"], type=(int, int), metavar="HEIGHT WIDTH", help="Resize all cameras."),
    Setting(["--resample"], type=float, metavar="FPS", help="Bring all episodes to this rate."),
    CURATE,
    DEEP,
)
EXPORTING = (
    click.Option(
        ["--to"],
        required=True,
        type=click.Choice(["lerobot_v21", "rlds", "robomimic", "zarr", "aloha"]),
        help="The format.",
    ),
    Setting(["--valid-fraction"], type=float, help="Hold out this share for validation."),
    _many("--valid-split", "NAME", "Hold out this split of the sources."),
    _many("--key", "FEATURE=KEY", "Store a column or camera under another key.", "keys"),
    Setting(["--action-horizon"], type=int, help="lerobot_v21: write openpi's norm stats."),
    Setting(["--name"], help="rlds: the dataset's name. Default: default."),
    Setting(["--pad"], is_flag=True, help="aloha: make all episodes equally long."),
)


def call(function: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    """Run a command. If it has Setting flags, it gets them all as `options`."""
    params = click.get_current_context().command.params
    given = {str(p.name): arguments.pop(str(p.name)) for p in params if isinstance(p, Setting)}
    if not given:
        return function(**arguments)
    from robomill.report.spelling import naming_flags

    options = _as_options(given)
    for key in options.keys() & arguments.keys():
        raise click.UsageError(f"--set cannot give {key}, which is an argument of the command.")
    if arguments.get("paths") == ():  # It is for a project, whose remedies name settings.
        return function(**arguments, options=options)
    flags = {str(p.name): p.opts[-1] for p in params if p.opts[-1].startswith("--")}
    with naming_flags(flags, [key for key, _ in given["others"]]):
        return function(**arguments, options=options)


def _as_options(flags: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings that were given, with those of `--set` among them."""
    from robomill.core.settings.load import parse_value

    given: list[tuple[str, Any]] = []
    for key, value in flags.items():
        if key == "others" or value is False or value in (None, ()):
            continue
        if key in _NESTED:
            setting, inner = _NESTED[key]
            given.append((setting, {inner: value}))
        elif isinstance(value, list):
            given += [(key, {name: text}) for name, text in value]
        else:
            given.append((key, _by_scope(value) if key == _EXCLUDE else value))
    given += [(key, parse_value(key, text)) for key, text in flags["others"]]
    options: dict[str, Any] = {}
    for key, value in given:
        options[key] = _joined(key, options[key], value) if key in options else value
    for key in options:  # What is left out of all paths stays out of one that names more.
        if (general := key.partition(".")[2]) in (_EXCLUDE, "drop") and general in options:
            options[key] = _joined(key, options[general], options[key])
    return options


def _joined(key: str, old: Any, new: Any, adds_up: bool = False) -> Any:
    """Maps merge, and lists of items add up. Two different values are refused."""
    from robomill.core.settings.section import as_list

    adds_up = adds_up or (":" not in key and key.rpartition(".")[2] in _ADDING_UP)
    if key.endswith(_EXCLUDE) and isinstance(old, dict) != isinstance(new, dict):
        old, new = (one if isinstance(one, dict) else {"": one} for one in (old, new))
    if isinstance(old, dict) and isinstance(new, dict):
        both = {k: _joined(f"{key}: {k}", old[k], new[k], adds_up) for k in old if k in new}
        return old | new | both
    if adds_up and all(isinstance(as_list(one), list | tuple) for one in (old, new)):
        items = list(as_list(old))
        return items + [x for x in as_list(new) if x not in items or isinstance(x, dict)]
    if _comparable(old) != _comparable(new):
        raise click.UsageError(f"{key} is given twice, as {old} and as {new}.")
    return new


def _comparable(value: Any) -> Any:
    """A flag gives numbers, and `--set` their text."""
    if isinstance(value, list | tuple):
        return list(map(_comparable, value))
    try:
        return float(value)
    except (TypeError, ValueError):
        return value


def _by_scope(entries: Sequence[str]) -> dict[str, list[str]] | list[str]:
    scopes: dict[str, list[str]] = {}
    for entry in entries:
        scoped = re.fullmatch(r"(.+):(\d+(?:-\d+)?)", entry)
        scope, episode = scoped.groups() if scoped else ("", entry)
        scopes.setdefault(scope, []).append(episode)
    return scopes if any(scopes) else list(entries)
