"""The commands and their flags. Each imports its code only when it runs, so help is instant."""

import gc
import os
import sys
from pathlib import Path
from typing import Any

import click

from pipeline import __version__
from pipeline.cli.options import EXISTING, NEW, config_option, source_options
from pipeline.errors import RobomillError


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="robomill")
def cli() -> None:
    """Check robot demonstrations, merge them into LeRobot v3.0, and prepare them for training.

    Exit status: 0 fine, 1 the data failed a check, 2 wrong call or settings.
    """


@cli.command()
@click.argument("folder", type=NEW, default="robomill-demo", metavar="[DIR]")
def demo(folder: Path) -> int:
    """Generate small recordings and run everything on them."""
    from pipeline.cli.run import run_demo

    return run_demo(folder)


@cli.command()
@click.argument("paths", type=EXISTING, nargs=-1, required=True, metavar="PATH...")
@click.option("-o", "--output", "-c", type=NEW, default="robomill.yaml", help="File to write.")
def init(paths: tuple[Path, ...], output: Path) -> int:
    """Look at recordings and write a settings file for them."""
    from pipeline.cli.init import write_settings

    return write_settings(paths, output)


@cli.command()
@config_option
def run(config: Path | None) -> int:
    """Materialize every asset through Dagster."""
    from pipeline.cli.run import run_project

    return run_project(config)


@cli.command()
@config_option
@click.option("-p", "--port", type=click.IntRange(1, 65535), default=3000, show_default=True)
def ui(config: Path | None, port: int) -> int:
    """Start the Dagster UI, the sensor and the schedule, on loopback."""
    from pipeline.cli.run import start_ui

    return start_ui(config, port)


@cli.command()
@config_option
@click.option(
    "--all", "everything", is_flag=True, help="Also remove what the next run would reuse."
)
def prune(config: Path | None, everything: bool) -> int:
    """Remove cached work that is no longer used."""
    from pipeline.cli.run import prune_cache

    return prune_cache(config, everything)


@cli.command()
@click.argument("paths", type=EXISTING, nargs=-1, required=True, metavar="PATH...")
@click.option(
    "-o", "--output", type=NEW, required=True, metavar="DIR", help="The dataset to write."
)
@click.option(
    "--on-invalid",
    type=click.Choice(["fail", "quarantine"]),
    default="fail",
    help="Stop, or leave bad episodes out.",
)
@click.option("--deep", is_flag=True, help="Also decode every picture.")
@click.option("--video-file-mb", type=float, help="Size limit of a video file.")
@click.option("--data-file-mb", type=float, help="Size limit of a data file.")
@source_options
def merge(paths: tuple[Path, ...], output: Path, on_invalid: str, deep: bool, **flags: Any) -> int:
    """Check recordings and merge them into one dataset. The report goes to DIR.report."""
    from pipeline.cli.direct import merge_paths

    limits = {key: flags.pop(key) for key in ("video_file_mb", "data_file_mb")}
    return merge_paths(
        paths, output, flags, {"on_invalid": on_invalid, "deep": deep, "merge": limits}
    )


@cli.command()
@click.argument("path", type=EXISTING)
@click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
@click.option("--deep", is_flag=True, help="Also decode every picture.")
@source_options
def check(path: Path, as_json: bool, deep: bool, **flags: Any) -> int:
    """Check one dataset. Nothing is written."""
    from pipeline.cli.direct import check_path

    return check_path(path, flags, as_json, deep)


@cli.command()
@click.argument("path", type=EXISTING, required=False)
@click.option("--dataset", type=EXISTING, help="The same as PATH.")
@click.option("--filter_key", "--filter-key", help="Only the episodes of this mask or split.")
@click.option("--verbose", is_flag=True, help="Show the structure of every episode.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@source_options
def info(
    path: Path | None,
    dataset: Path | None,
    filter_key: str | None,
    verbose: bool,
    as_json: bool,
    **flags: Any,
) -> int:
    """Describe a dataset."""
    chosen = path or dataset
    if chosen is None or (path and dataset):
        raise click.UsageError("Give either PATH or --dataset PATH.")
    from pipeline.cli.info import describe_path

    return describe_path(chosen, flags, filter_key, verbose, as_json)


@cli.command()
@click.argument("path", type=EXISTING)
@click.option(
    "-o", "--output", type=NEW, metavar="DIR", help="Without it, only say what would be done."
)
@source_options
def repair(path: Path, output: Path | None, **flags: Any) -> int:
    """Write a mended copy of a LeRobot dataset."""
    from pipeline.cli.repair import repair_path

    return repair_path(path, output, flags)


def command() -> int:
    """The entry point: `main`, in a process that is tuned for one short job."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, and none is used.
    gc.set_threshold(100_000, 20, 100)
    exit_code = main()
    gc.freeze()  # Spares the last collection, which takes Dagster's heap half a second.
    return exit_code


def main(arguments: list[str] | None = None) -> int:
    try:
        return int(cli.main(arguments, prog_name="robomill", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        return 2
    except click.Abort:
        print("Stopped. The last good output is still in place.", file=sys.stderr)
        return 130
    except (RobomillError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        is_wrong_path = isinstance(error, PermissionError | NotADirectoryError | FileExistsError)
        return error.exit_code if isinstance(error, RobomillError) else 2 if is_wrong_path else 1
