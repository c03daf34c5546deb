"""The commands and their flags. Each imports its code only when it runs, so help is instant."""

import contextlib
import logging
import pkgutil
import sys
from pathlib import Path
from typing import Any

import click
from click import Argument, Option

from robomill import __version__
from robomill.cli.options import (
    CURATE,
    DEEP,
    EXISTING,
    EXPORTING,
    LOCAL_FILE,
    MERGING,
    NEW,
    READING,
    Setting,
    call,
)
from robomill.core.errors import RobomillError
from robomill.core.logs import logging_to
from robomill.report.occasion import ARGUMENTS

_PATH = Argument(["path"], type=EXISTING)
_PATHS = Argument(["paths"], type=EXISTING, nargs=-1, required=True, metavar="PATH...")
_PATHS_OR_NONE = Argument(["paths"], type=EXISTING, nargs=-1, metavar="[PATH]...")
_OUTPUT = Option(["-o", "--output"], type=NEW, required=True, metavar="DIR", help="What to write.")
_JSON = Option(["--json", "as_json"], is_flag=True, help="Print JSON.")
_EDITS = Setting(["--edits"], type=NEW, metavar="FILE", help="With paths. Default: edits.yaml.")
_CONFIG = Option(
    ["-c", "--config", "settings_file"],
    type=NEW,
    help="Settings file. Default: ROBOMILL_CONFIG, else robomill.yaml.",
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="robomill")
def cli() -> None:
    """Check robot demonstrations, merge them into LeRobot v3.0, and prepare them for training.

    Exit status: 0 fine, 1 the data failed a check, 2 wrong call or settings.
    """


def _add(function: str, text: str, *params: click.Parameter, to: click.Group = cli) -> None:
    """`function` is `module:name` in this package. The command has its name."""

    def callback(**arguments: Any) -> Any:
        return call(pkgutil.resolve_name(f"robomill.cli.{function}"), arguments)

    name = function.partition(":")[2].removesuffix("_")
    to.add_command(click.Command(name, callback=callback, params=list(params), help=text))


_add(
    "run:demo",
    "Generate small recordings and run everything on them.",
    Argument(["folder"], type=NEW, default="robomill-demo", metavar="[DIR]"),
)
_add(
    "init:init",
    "Look at recordings and write a settings file for them.",
    _PATHS,
    Option(["-o", "--output", "-c"], type=NEW, default="robomill.yaml", help="File to write."),
    Option(["--force"], is_flag=True, help="Also replace a file that you changed. A copy is kept."),
)
_add(
    "run:run",
    "Materialize every asset through Dagster. Given a version's name or id, build that again.",
    Argument(["version"], required=False),
    _CONFIG,
)
_add(
    "serving:ui",
    "Start the Dagster UI, the review page, the sensor and the schedule, on loopback.",
    _CONFIG,
    Option(["-p", "--port"], type=click.IntRange(1, 65535), default=3000, show_default=True),
)
_add(
    "serving:review",
    "Watch the episodes of the project, or of some paths, and drop, cut or relabel them.",
    _PATHS_OR_NONE,
    _CONFIG,
    Option(["-p", "--port"], type=click.IntRange(0, 65535), help="Default: 3001, or a free one."),
    _EDITS,
    CURATE,
    DEEP,
    *READING,
)
_add("direct:check", "Check one dataset. Nothing is written.", _PATH, _JSON, CURATE, DEEP, *READING)
_add(
    "direct:merge",
    "Check recordings and merge them into one dataset. The report goes to DIR.report.",
    _PATHS,
    _OUTPUT,
    *MERGING,
    Setting(["--video-file-mb"], type=float, help="Size limit of a video file."),
    Setting(["--data-file-mb"], type=float, help="Size limit of a data file."),
    *READING,
)
_add(
    "direct:export",
    "Check recordings and write them for another trainer. The report goes to DIR.report.",
    _PATHS,
    _OUTPUT,
    *EXPORTING,
    *MERGING,
    *READING,
)
_add(
    "info:info",
    "Describe a dataset.",
    Argument(["path"], type=EXISTING, required=False),
    Option(["--dataset"], type=EXISTING, help="The same as PATH."),
    Option(["--filter_key", "--filter-key"], help="Only the episodes of this mask or split."),
    Option(["--verbose"], is_flag=True, help="Show the structure of every episode."),
    _JSON,
    *READING,
)
_add(
    "repair:repair",
    "Write a fixed copy of a LeRobot dataset.",
    _PATH,
    Option(["-o", "--output"], type=NEW, metavar="DIR", help="Without it, nothing is written."),
    *READING,
)
_add(
    "episodes:episodes",
    "List every episode of the project, or of some paths, kept or not.",
    _PATHS_OR_NONE,
    _CONFIG,
    Option(["--where"], metavar="SQL", help="Only the rows for which this is true."),
    Option(["--sort"], metavar="COLUMN", help="With - before it, the largest come first."),
    Option(["--like"], metavar="ID", help="The others, with those most like this episode first."),
    _JSON,
    Option(["--csv", "as_csv"], is_flag=True, help="Print CSV."),
    CURATE,
    DEEP,
    *READING,
)
_add(
    "stored:prune",
    "Remove cached work that is no longer used.",
    _CONFIG,
    Option(["--all", "everything"], is_flag=True, help="Also what the next run would reuse."),
)
_add(
    "stored:diff",
    "Show how two versions differ, given their ids, their names or `latest`. One version is"
    " compared with the latest, and the latest with the one before it.",
    Argument(["old"], default="latest", metavar="[OLD]"),
    Argument(["new"], required=False),
    _CONFIG,
    _JSON,
)


@cli.group()
def edits() -> None:
    """Change the edits file."""


_add(
    "edits:import_",
    "Take tasks, subtasks and labels from a CSV or Parquet table, for the project or some paths."
    " Its columns are id, first, stop, and task, subtask or a label's name.",
    Argument(["table_file"], type=LOCAL_FILE, metavar="TABLE"),
    _PATHS_OR_NONE,
    _CONFIG,
    _EDITS,
    *READING,
    to=edits,
)


@cli.group(params=[_CONFIG, _JSON], invoke_without_command=True)
@click.pass_context
def versions(context: click.Context, settings_file: Path | None, as_json: bool) -> None:
    """List the kept versions of the output, oldest first."""
    from robomill.cli.stored import print_versions

    if context.invoked_subcommand:  # -c may stand before it.
        context.default_map = {context.invoked_subcommand: {"settings_file": settings_file}}
    else:
        print_versions(settings_file, as_json)


_add(
    "stored:keep",
    "Name a version, so that it is never pruned.",
    Argument(["version"], metavar="ID"),
    Argument(["name"]),
    _CONFIG,
    to=versions,
)
_add(
    "stored:release",
    "Take a name back, so that its version can be pruned.",
    Argument(["name"]),
    _CONFIG,
    to=versions,
)


def main(arguments: list[str] | None = None) -> int:
    if sys.platform == "win32":
        print("robomill runs on Linux and macOS; on Windows, run it in WSL.", file=sys.stderr)
        return 2
    arguments = sys.argv[1:] if arguments is None else arguments
    token = ARGUMENTS.set(arguments)
    try:
        with logging_to(logging.StreamHandler(), logging.INFO):
            return int(cli.main(arguments, prog_name="robomill", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        _note_refusal(arguments, error.format_message())
        return 2
    except click.Abort:
        raise KeyboardInterrupt from None
    except (RobomillError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        _note_refusal(arguments, str(error))
        is_wrong_path = isinstance(error, PermissionError | NotADirectoryError | FileExistsError)
        return error.exit_code if isinstance(error, RobomillError) else 2 if is_wrong_path else 1
    finally:
        ARGUMENTS.reset(token)


def _note_refusal(arguments: list[str], reason: str) -> None:
    """Say so where the command's report would be, so that an older one does not look current."""
    name, *rest = arguments or [""]
    if name not in ("run", "merge", "repair", "export"):
        return
    from robomill.api.direct import post_direct_notice
    from robomill.core.settings import find_settings_file
    from robomill.stages.notices import post_project_notice

    # The arguments may be what was refused, so take whatever can be made of them.
    command = cli.commands[name]
    given = command.make_context(name, rest, resilient_parsing=True, ignore_unknown_options=True)
    with contextlib.suppress(OSError):  # The call's own error matters more.
        if name == "run":
            post_project_notice(find_settings_file(given.params["settings_file"]), reason)
        elif isinstance(output := given.params.get("output"), Path):
            post_direct_notice(output, reason)
