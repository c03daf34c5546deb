"""Run robomill as users do: its command, or its assets in real Dagster."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import dataclass

import dagster as dg
import psutil

from dagster_robomill.build import build_definitions

COMMAND = (sys.executable, "-m", "robomill")


@dataclass
class Finished:
    code: int
    out: str
    err: str


def command(*arguments, **environment):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        timeout=300,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return Finished(done.returncode, done.stdout, done.stderr)


def write_settings(folder, sources, **more):
    path = folder / "robomill.yaml"
    path.write_text(json.dumps({"sources": sources, **more}, default=str))
    return path


@dataclass
class Run:
    success: bool
    assets: dict
    checks: dict
    failures: str

    @property
    def failed_checks(self):
        return {key for key, check in self.checks.items() if not check.passed}


def materialize(settings, *keys):
    job = build_definitions(settings).resolve_job_def("robomill")
    selection = [dg.AssetKey.from_user_string(key) for key in keys] or None
    quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
    result = job.execute_in_process(quiet, asset_selection=selection, raise_on_error=False)
    made = [event.materialization for event in result.get_asset_materialization_events()]
    failures = [
        e.event_specific_data.error.to_string()
        for e in result.all_events
        if e.is_step_failure or e.is_resource_init_failure
    ]
    return Run(
        result.success,
        {m.asset_key.to_user_string(): {k: v.value for k, v in m.metadata.items()} for m in made},
        {
            (c.asset_key.to_user_string(), c.check_name): c
            for c in result.get_asset_check_evaluations()
        },
        "\n".join(failures),
    )


def materialized(settings, *keys):
    run = materialize(settings, *keys)
    assert run.success, run.failures
    return run


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_for(condition, what, seconds=240, step=0.5):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(step)
    return value


@contextlib.contextmanager
def background(arguments, log, **environment):
    with log.open("w") as output:
        process = psutil.Popen(
            list(map(str, arguments)), stdout=output, stderr=output, env=os.environ | environment
        )
    try:
        yield process
    finally:
        family = [process, *process.children(recursive=True)] if process.poll() is None else []
        for member in family[:1]:
            member.terminate()
        for member in psutil.wait_procs(family, timeout=20)[1]:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()


@contextlib.contextmanager
def dagster_ui(settings, log):
    """Yield its address once it answers, which is a while after it says that it serves."""
    port = free_port()

    def is_listening():
        assert process.poll() is None, log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with background([*COMMAND, "ui", "-c", settings, "-p", port], log) as process:
        wait_for(is_listening, "the UI")
        yield f"http://127.0.0.1:{port}"
