"""`robomill ui` and `robomill review`: serve pages until Ctrl+C."""

import contextlib
import os
import signal
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from robomill.api.options import Options
from robomill.api.project import definitions
from robomill.core.settings import find_settings_file
from robomill.report.links import USUAL_PORT
from robomill.review.address import listen, start_beside, url_of
from robomill.review.server import server_for
from robomill.review.session import Session
from robomill.stages.launching import dagster_home
from robomill.stages.opening import open_inputs
from robomill.store.records import save_if_changed

_WORKSPACE = (
    b"load_from:\n"
    b"- python_module: {module_name: dagster_robomill.definitions, location_name: robomill}\n"
)


def ui(settings_file: Path | None, port: int) -> None:
    path = find_settings_file(settings_file)
    inputs = open_inputs(path)
    home = dagster_home(inputs)
    definitions(path)
    os.environ.update(DAGSTER_HOME=str(home), ROBOMILL_CONFIG=str(path))
    workspace = inputs.workspace.state / "dagster/workspace.yaml"
    save_if_changed(workspace, _WORKSPACE)
    # Dagster imports from the current folder, where a user's module could hide a library.
    os.chdir(inputs.workspace.state)
    os.environ["ROBOMILL_REVIEW_URL"] = review_url = start_beside(path, port)
    os.environ["ROBOMILL_UI_URL"] = f"http://127.0.0.1:{port}"
    print(f"The UI starts at http://127.0.0.1:{port}. Stop it with Ctrl+C.")
    print(f"The review page is at {review_url}.", flush=True)
    command = ["-m", "dagster", "dev", "-w", str(workspace), "-h", "127.0.0.1", "-p", str(port)]
    os.execv(sys.executable, [sys.executable, "-W", "ignore", *command])


def review(
    paths: Sequence[Path], settings_file: Path | None, port: int | None, options: Options
) -> None:
    with (
        listen(USUAL_PORT, or_any=True) if port is None else listen(port) as listener,
        tempfile.TemporaryDirectory() as scratch,
    ):
        session = Session.of(paths, settings_file, options, Path(scratch))
        session.load()
        print(f"The review page is at {url_of(listener)}. Stop it with Ctrl+C.")
        print(f"Edits are saved in {session.edits.path}.", flush=True)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that it tidies up too.
        with contextlib.suppress(KeyboardInterrupt):
            server_for(session).run([listener])
