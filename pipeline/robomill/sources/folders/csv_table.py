"""A table in CSV, also as a spreadsheet saves it."""

import contextlib
import csv
import io
import itertools
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from robomill.core.findings import Unreadable, listed
from robomill.sources.arrays import Stored
from robomill.sources.declared import read_text
from robomill.sources.folders.table import NUMBER, Column, Fault, Table, numbers_of

_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_TRUTHS = {"true": True, "false": False}
_DELIMITERS = ";\t|,"  # Where several fit, the comma is a decimal sign.
_LINES_SAMPLED = 20
# A list as Python prints it, and what NumPy 2 puts around each number in one.
_LIST = re.compile(
    r"(?:array\(|tensor\()?(?:'\w', )?[\[(]([^\[\]()]*)[\])](?:\)|, dtype=[\w.]+\))?"
)
_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")
# Quoted cells, on which the sniffer can also take minutes, and tabs that only align columns.
_MISLEADING = re.compile(r"""(?:"[^"]*")|["']|(?<=,)\t+""")


def _refusal(path: Path, problem: str, remedy: str) -> Unreadable:
    return Unreadable("unreadable", problem, remedy, path.name)


def read_lines(path: Path) -> tuple[dict[int, list[str]], str]:
    """The rows that hold anything, by the line that they start in. Also return the delimiter."""
    text = read_text(path)
    delimiter = _delimiter(text)
    rows: dict[int, list[str]] = {}
    try:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        line = 1
        for row in reader:
            if reader.line_num > line:
                _refuse_open_quote(path, line, row, delimiter)
            if any(stripped := [cell.strip() for cell in row]):
                rows[line] = stripped
            line = reader.line_num + 1
    except csv.Error as error:
        raise _refusal(path, f"{path.name} is not CSV: {error}.", "Save it again.") from None
    return rows, delimiter


def read_csv(path: Path) -> Table:
    rows, delimiter = read_lines(path)
    if not rows:
        return Table(path.name, 0)
    header, titles = _take_header(path, rows)
    for line, row in rows.items():
        if any(row[len(header) :]) or any(header[len(row) :]):
            problem = f"Line {line} of {path.name} has {len(row)} cells, the header {len(header)}."
            raise _refusal(path, problem, "Correct it; if it was cut off, remove that line.")
    cells = {
        name or f"column_{at + 1}": ["".join(row[at : at + 1]) for row in rows.values()]
        for at, name in enumerate(header)
        if name or any(any(row[at : at + 1]) for row in rows.values())
    }
    notes = ["Lines above a table's header are taken as its title."] if titles else []
    if not header[0] and cells.get("column_1") == list(map(str, range(len(rows)))):
        del cells["column_1"]
        notes.append("Dropped a first column without a name, which only numbers the rows.")
    _refuse_unclear_numbers(path, cells, delimiter)
    columns = {name: _column(own, list(rows)) for name, own in cells.items()}
    return Table(path.name, len(rows), columns, notes=notes)


def _delimiter(text: str) -> str:
    lines = itertools.islice(filter(str.strip, io.StringIO(text[: 2**20])), _LINES_SAMPLED)
    sample, sniffer = _MISLEADING.sub("", "".join(lines)), csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    while sample:
        with contextlib.suppress(csv.Error):
            return sniffer.sniff(sample, _DELIMITERS).delimiter
        sample = sample.partition("\n")[2]  # It may be a title.
    return ","


def _take_header(path: Path, rows: dict[int, list[str]]) -> tuple[list[str], int]:
    """The header is the first row that is about as full as most. Remove it and the titles above."""
    filled = {line: sum(map(bool, row)) for line, row in rows.items()}
    usual = statistics.median_high(filled.values())
    first = next(line for line, count in filled.items() if count > usual / 2)
    titles = [rows.pop(line) for line in filled if line < first]
    header = rows.pop(first)
    header[0] = header[0].removeprefix("#").strip()  # As NumPy's savetxt writes it.
    numbers = [name for name in header if NUMBER.fullmatch(name)]
    if numbers == header and not titles and not all(name.lstrip("-").isdigit() for name in header):
        below = dict(rows)  # There is no header, as NumPy's savetxt leaves it.
        rows.clear()
        rows |= {first: header} | below
        return list(map(str, range(len(header)))), 0
    if len(numbers) > filled[first] / 2 and not _is_pandas_header(header, rows.values()):
        problem = f"Line {first} of {path.name} holds numbers, where column names are expected."
        raise _refusal(path, problem, "Put a line with the columns' names above the rows.")
    if repeated := [name for name, count in Counter(header).items() if name and count > 1]:
        problem = f"Line {first} of {path.name} names the column {listed(repeated)} twice."
        raise _refusal(path, problem, "Give each column a name of its own.")
    return header, len(titles)


def _is_pandas_header(header: Sequence[str], rows: Iterable[Sequence[str]]) -> bool:
    """pandas numbers the columns that have no name. A lone `0` or `0,1` could also be a row."""
    numbers = [name for name in header if NUMBER.fullmatch(name)]
    if numbers != list(map(str, range(len(numbers)))):
        return False
    is_plain = len(numbers) > 2 or not header[0]
    return is_plain or not any(cell.lstrip("-").isdigit() for row in rows for cell in row)


def _refuse_open_quote(path: Path, line: int, row: list[str], delimiter: str) -> None:
    """A stray quote makes one cell of all the rows up to the next quote."""
    below = (text for cell in row for text in cell.split("\n")[1:])
    for cells in (text.split(delimiter) for text in below):
        if len(cells) >= len(row) and any(NUMBER.fullmatch(cell.strip()) for cell in cells):
            problem = f"Line {line} of {path.name} opens a quote that takes in the rows below it."
            raise _refusal(path, problem, "Close the quote in that line, or remove it.")


def _refuse_unclear_numbers(path: Path, cells: Mapping[str, list[str]], delimiter: str) -> None:
    numbers = [cell for own in cells.values() for cell in own if NUMBER.fullmatch(cell)]
    points, commas = ([cell for cell in numbers if sign in cell] for sign in ".,")
    foreign = points if delimiter == ";" else commas
    if points and commas:
        problem = f"{path.name} has numbers both like {points[0]} and like {commas[0]}."
    elif foreign and all(map(_THOUSANDS.fullmatch, foreign)):
        problem = f"In {path.name}, {foreign[0]} may have a decimal sign or a thousands separator."
    else:
        return
    raise _refusal(path, problem, "Save it with one decimal sign and no thousands separator.")


def _column(cells: list[str], lines: Sequence[int]) -> Column:
    is_short = len(cells) > 1 and not cells[-1] and all(cells[:-1])
    if is_short and isinstance(rest := _column(cells[:-1], lines), Stored):
        return Fault(f"because its cell in line {lines[-1]} is empty", rest)
    if cells and all(cell.lower() in _TRUTHS for cell in cells):
        return Stored.of(np.array([_TRUTHS[cell.lower()] for cell in cells]))
    if cells and all(cell.endswith(("]", ")")) for cell in cells):
        found = (_LIST.fullmatch(_SCALAR.sub(r"\1", cell)) for cell in cells)
        lists = [own[1].replace(",", " ").split() if own else [""] for own in found]
        if all(NUMBER.fullmatch(item) for items in lists for item in items):
            return numbers_of([list(map(float, items)) for items in lists])
    wrong = [at for at, cell in enumerate(cells) if not NUMBER.fullmatch(cell)]
    if not wrong:
        return Stored.of(np.array([float(cell.replace(",", ".")) for cell in cells]))
    if len(cells) - len(wrong) < max(1, sum(bool(cells[at]) for at in wrong)):
        return cells
    line, cell = lines[wrong[0]], cells[wrong[0]]
    content = f"holds {cell[:40]!r}, which is not a number" if cell else "is empty"
    return Fault(f"because its cell in line {line} {content}")
