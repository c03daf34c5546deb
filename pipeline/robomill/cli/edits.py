"""`robomill edits import`: take tasks, subtasks and labels from a table into the edits file."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from robomill.api.options import Options
from robomill.core.errors import SettingsError
from robomill.core.findings import counted, listed
from robomill.report.text import printable
from robomill.review.importing import import_of
from robomill.review.label_table import read_label_table
from robomill.review.session import Session
from robomill.stages.cache import Glance
from robomill.stages.project import Project


def import_(
    table_file: Path, paths: Sequence[Path], settings_file: Path | None, options: Options
) -> None:
    table = read_label_table(table_file)
    if table.unread:
        print(printable(f"These columns are not imported: {listed(table.unread, 100)}."))
    with tempfile.TemporaryDirectory() as scratch:
        session = Session.of(paths, settings_file, options, Path(scratch))
        inputs, file = session.inputs, session.edits
        project = Project(inputs, Glance(inputs, Path(scratch)))
        catalog, _ = project.catalog_of(list(inputs.settings.sources))
    table.respell({key for e in catalog.episodes if e.layout for key in e.layout.columns})
    found = import_of(table, catalog.known, file.read().edits)
    if found.faults:
        lines = [
            printable(f"  {table.unit} {n}: {why}.") for n, why in sorted(found.faults.items())
        ]
        problem = f"{counted(len(lines), 'row')} of {table_file.name} cannot be placed"
        raise SettingsError("\n".join([f"{problem}, so nothing was changed:", *lines]))
    changed = counted(len(file.change(found.changes).before), "episode")
    print(f"Imported {counted(len(table.rows), 'row')} into {file.path}, changing {changed}.")
    if found.replaced:
        print(f"They replace {found.replaced} of its segments and subtasks.")
