"""`robomill episodes`: the catalog as a table, as JSON or as CSV."""

import csv
import sys
from collections.abc import Sequence
from pathlib import Path

import click
from tabulate import tabulate

from robomill.api import project
from robomill.api.options import Options
from robomill.catalog.table import CatalogRow
from robomill.cli.direct import print_json
from robomill.core.findings import counted
from robomill.report.text import printable

_SHOWN = (
    "id", "source", "recording", "episode", "frames", "seconds", "success", "status", "side",
    "task", "codes",
)  # fmt: skip
_LONGEST_TEXT = 48
_STARTS_A_FORMULA = ("=", "+", "-", "@", "\t", "\r", "\n")


def episodes(
    paths: Sequence[Path],
    settings_file: Path | None,
    where: str | None,
    sort: str | None,
    like: str | None,
    as_json: bool,
    as_csv: bool,
    options: Options,
) -> None:
    if as_json and as_csv:
        raise click.UsageError("Give either --json or --csv.")
    rows = project.episodes(
        paths, where=where, sort=sort, like=like, settings_file=settings_file, **options
    )
    if as_json:
        print_json(rows)
    elif as_csv:
        _print_csv(rows)
    else:
        _print_table(rows, sort)


def _print_table(rows: Sequence[CatalogRow], sort: str | None) -> None:
    """The column that the rows are sorted by is shown too, and `reason` if any row has one."""
    reason = ["reason"] if any(row.reason for row in rows) else []
    columns = list(dict.fromkeys([*_SHOWN, *(sort or "").lstrip("-").split()[:1], *reason]))
    cells = [[_shown(row, column) for column in columns] for row in rows]
    print(tabulate(cells, columns, "plain", disable_numparse=bool(rows)))
    print(counted(len(rows), "episode"))


def _shown(row: CatalogRow, column: str) -> str:
    value = getattr(row, column)
    if isinstance(value, float):
        return f"{value:.4g}"
    text = printable(_plain(value)).replace("\n", " ")
    is_whole = column == "reason" or isinstance(value, list) or len(text) <= _LONGEST_TEXT
    return text if is_whole else f"{text[: _LONGEST_TEXT - 3]}..."


def _print_csv(rows: Sequence[CatalogRow]) -> None:
    columns = list(CatalogRow.__annotations__)
    writer = csv.writer(sys.stdout)
    writer.writerow(columns)
    writer.writerows([_cell(getattr(row, column)) for column in columns] for row in rows)


def _cell(value: object) -> str:
    """A spreadsheet takes what follows an apostrophe as text."""
    text = _plain(value)
    is_formula = text.startswith(_STARTS_A_FORMULA) or text.lstrip().startswith(_STARTS_A_FORMULA)
    return f"'{text}" if isinstance(value, str | list) and is_formula else text


def _plain(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, list):  # Tags may have spaces; codes have none.
        return ("; " if any(" " in item for item in value) else " ").join(value)
    return "" if value is None else str(value)
