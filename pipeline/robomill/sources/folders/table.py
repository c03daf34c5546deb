"""The rows of one episode, whatever kind of file they came from."""

import io
import itertools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeGuard

import numpy as np

from robomill.core.findings import Unreadable, listed
from robomill.core.fixes import SetOption, fix
from robomill.sources.arrays import Stored
from robomill.sources.declared import parse_json, read_text
from robomill.sources.images import decode_image
from robomill.sources.last_observation import fixes_for, without_last
from robomill.sources.limits import MAX_NESTING, too_deep
from robomill.sources.parts import Parts

NUMBER = re.compile(r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|nan|inf(inity)?)", re.I)


class ImageFiles(NamedTuple):
    read: Callable[[], Iterable[bytes]]


class Fault(NamedTuple):
    """Why a column cannot be read. It is an error only where the column is needed."""

    why: str
    rest: "Column | None" = None  # The column, if all that it lacks is the last row.
    length: int | None = None  # If that is the fault.
    is_camera: bool = False


Column = Stored | ImageFiles | Fault | list[str]


def one_short(column: Column, rows: int) -> Fault:
    return Fault(f"because it has values for {rows - 1} of the {rows} rows", column, rows - 1)


def is_short(column: Column | None) -> bool:
    return isinstance(column, Fault) and column.rest is not None


def is_flat(column: Column | None) -> TypeGuard[Stored]:
    """Tell whether it has one bare number in each row."""
    return isinstance(column, Stored) and len(column.shape) == 1


def cut(column: Column, first: int, stop: int) -> Column:
    if isinstance(column, ImageFiles):
        return ImageFiles(lambda: itertools.islice(column.read(), first, stop))
    if isinstance(column, Stored):
        return column.rows(first, stop)
    return column[first:stop] if isinstance(column, list) else column


def head(key: str, column: Column, rows: int) -> Column:
    """Of a column that has one row more."""
    if isinstance(column, Stored):
        return column.rows(0, rows)._replace(whole=lambda: without_last(key, column.whole()))
    return cut(column, 0, rows)


@dataclass
class Table:
    file: str
    rows: int
    columns: dict[str, Column] = field(default_factory=dict)
    constants: dict[str, Callable[[], Any]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    spellings: dict[str, str] = field(default_factory=dict)  # Each column by its TABLE/NAME.
    # Arrays that do not fit the rows. They may fit a table's episodes.
    other_lengths: dict[str, Stored] = field(default_factory=dict)

    def copy(self) -> Self:
        return replace(self, columns=dict(self.columns), constants=dict(self.constants))

    def refusal(self, key: str, fault: Fault) -> Unreadable:
        problem = f"{key} cannot be read, {fault.why}."
        if fault.length is None:
            return Unreadable("unreadable", problem, "Correct it.", self.file)
        fixes = fixes_for(fault.length, self.rows)
        return Unreadable("length-mismatch", problem, file=self.file, fixes=fixes)

    def extend(self, other: Self) -> None:
        """Add columns that have as many rows, or one more."""
        if other.rows > self.rows:
            self.columns = {key: one_short(own, other.rows) for key, own in self.columns.items()}
            self.rows = other.rows
        self.columns |= other.columns
        self.constants |= other.constants
        self.other_lengths |= other.other_lengths

    def add_to(self, parts: Parts, essential: Collection[str]) -> None:
        parts.notes += self.notes
        for key, column in self.columns.items():
            with parts.attempting(key):
                self._add_column(parts, key, column, key in essential)
        for key, read in self.constants.items():
            with parts.attempting(key):
                if key in essential:
                    problem = f"{key} does not have one value for each of the {self.rows} rows."
                    raise Unreadable("length-mismatch", problem, file=self.file)
                parts.add_value(key, read)

    def _add_column(self, parts: Parts, key: str, column: Column, is_essential: bool) -> None:
        if isinstance(column, Stored):
            parts.add_array(key, column.shape[1:], column.dtype, column.whole, column.each)
        elif isinstance(column, ImageFiles):
            if parts.is_wanted(key, as_camera=True):
                parts.add_camera(key, lambda: map(decode_image, column.read()))
        elif isinstance(column, Fault) and column.is_camera:
            if parts.is_wanted(key, as_camera=True):
                raise self.refusal(key, column)
        elif is_essential:
            raise self.refusal(key, column if isinstance(column, Fault) else _no_numbers(column))
        elif isinstance(column, Fault):
            parts.lose(key, column.why)
        elif parts.is_wanted(key):
            parts.add_texts(key, column)


def _no_numbers(texts: Sequence[str]) -> Fault:
    """Show a cell that is at fault, since the others may look right."""
    shown = min(filter(None, texts), key=lambda text: bool(NUMBER.fullmatch(text)), default="")
    held = f"text such as {shown[:40]!r}" if shown else "no numbers"
    return Fault(f"because it holds {held}")


def joined(tables: Sequence[Table]) -> Table:
    """Put tables side by side. A name that differs between them starts with its table's."""
    longest = max(tables, key=lambda table: table.rows)
    whole = Table(tables[0].file, longest.rows)
    whole.notes += ["The tables are joined row by row."] * (len(tables) > 1)
    for table in tables:
        if table.rows != whole.rows and not 0 < table.rows == whole.rows - 1:
            problem = f"{table.file} has {table.rows} rows, {longest.file} {whole.rows}."
            fitting = [own.file for own in tables if own.rows == tables[0].rows]
            alone = fix(f"Read only {listed(fitting)}", SetOption("table", fitting))
            raise Unreadable("length-mismatch", problem, alone, table.file)
        for name, column in table.columns.items():
            alike = (_is_equal(column, other.columns.get(name, column)) for other in tables)
            spelled = f"{table.file.partition('.')[0]}/{name}"
            is_apart = not all(alike) or (name.isdigit() and len(tables) > 1)
            key = whole.spellings[spelled] = spelled if is_apart else name
            whole.columns[key] = (
                column if table.rows == whole.rows else one_short(column, whole.rows)
            )
        whole.constants |= table.constants
        whole.other_lengths |= table.other_lengths
        whole.notes += table.notes
    return whole


def _is_equal(one: Column, other: Column) -> bool:
    if is_flat(one) and is_flat(other):
        return one is other or np.array_equal(one.whole(), other.whole())
    return one is other or (isinstance(one, list) and one == other)


def read_json_lines(path: Path) -> Table:
    def record(number: int, line: str) -> dict[str, Any]:
        where = f"Line {number} of {path.name}"
        if isinstance(value := parse_json(line, where, path.name), dict):
            return value
        remedy = "Write each row on one line, in braces."
        raise Unreadable("unreadable", f"{where} is not a JSON object.", remedy, path.name)

    lines = enumerate(io.StringIO(read_text(path)), 1)
    return table_of_records(path.name, (record(at, line) for at, line in lines if line.strip()))


def table_of_records(file: str, records: Iterable[Mapping[str, Any]]) -> Table:
    """Each record is one row, as JSON gives it. A nested key is spelled `outer/inner`."""
    cells: dict[str, dict[int, Any]] = {}
    rows = 0
    for rows, record in enumerate(records, 1):
        for key, value in _flattened(record, ""):
            cells.setdefault(key, {})[rows] = value
    return Table(file, rows, {key: _column(values, rows) for key, values in cells.items()})


def _flattened(record: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    if prefix.count("/") > MAX_NESTING:
        raise too_deep(prefix)
    for name, value in record.items():
        if isinstance(value, dict):
            yield from _flattened(value, f"{prefix}{name}/")
        elif value is not None and value != []:
            yield prefix + name, value


def _column(cells: Mapping[int, Any], rows: int) -> Column:
    if len(cells) < rows:
        row = min(set(range(1, rows + 1)) - cells.keys())
        return Fault(
            f"because row {row} lacks it", _column(cells, row - 1) if row == rows else None
        )
    values = list(cells.values())
    if all(isinstance(value, str) for value in values):
        return values
    return numbers_of(values)


def numbers_of(values: Sequence[Any]) -> Stored | Fault:
    try:
        array = np.array(values)
    except ValueError:
        return Fault("because its length differs from row to row")
    if array.dtype.kind not in "biuf":
        row = int(np.argmax([np.array(value).dtype.kind not in "biuf" for value in values]))
        return Fault(f"because row {row + 1} holds {values[row]!r:.40}, which is not a number")
    # Text does not tell 1 from 1.0, and a column's type must not change from episode to episode.
    return Stored.of(array if array.dtype == bool else array.astype(np.float64))
