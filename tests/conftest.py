import gc
import json
import os
import shutil
from collections import Counter

os.environ.update(DAGSTER_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1", SVT_LOG="0")
for name in ("DAGSTER_HOME", "ROBOMILL_CONFIG"):
    os.environ.pop(name, None)

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

pytest.register_assert_rewrite("tests.kit")

from robomill.cli.main import main  # noqa: E402
from tests.kit.hub import TOKEN, Hub  # noqa: E402
from tests.kit.running import Finished  # noqa: E402

gc.set_threshold(50_000, 20)  # Searching all modules and tests often takes a twentieth of the time.
# Seeded, and with no limit of time that a busy machine could break.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        if item.get_closest_marker("varied") and not item.get_closest_marker("slow"):
            seen[item.function] += 1
            if seen[item.function] % 3 != 1:
                item.add_marker(pytest.mark.slow)


@pytest.fixture
def cli(capsys):
    """Run a command that does not go through Dagster, in this process."""

    def run(*arguments):
        capsys.readouterr()
        code = main(list(map(str, arguments)))
        return Finished(code, *capsys.readouterr())

    return run


@pytest.fixture
def check(cli):
    """Return the findings of `robomill check` of one severity, as {(code, episode)}."""

    def run(path, *flags, severity="error"):
        done = cli("check", path, "--json", *flags)
        report = json.loads(done.out)
        assert report["passed"] == (done.code == 0)
        assert all(f["problem"] and f["source"] for f in report["findings"])
        assert all(f["remedy"] or f["severity"] == "note" for f in report["findings"])
        return {(f["code"], f["episode"]) for f in report["findings"] if f["severity"] == severity}

    return run


@pytest.fixture
def merge(cli, tmp_path):
    """Return the merged dataset's folder."""

    def run(*arguments, name="merged"):
        done = cli("merge", *arguments, "-o", tmp_path / name)
        assert done.code == 0, done.out + done.err
        return tmp_path / name

    return run


@pytest.fixture
def hub(tmp_path, monkeypatch):
    server = Hub()
    environment = {
        "HF_ENDPOINT": server.url,
        "HF_HOME": tmp_path / "hf",
        "HF_TOKEN": TOKEN,
        "HF_HUB_DISABLE_XET": 1,
        "NO_PROXY": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    for name in ("HF_HUB_OFFLINE", "HF_HUB_CACHE"):
        monkeypatch.delenv(name, raising=False)
    yield server
    server.released.set()
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="module")
def browser():
    """Not for the session: Playwright keeps an event loop running in this thread."""
    from playwright.sync_api import expect, sync_playwright

    chromium = shutil.which("chromium") or shutil.which("google-chrome")
    if chromium is None:
        pytest.skip("needs chromium on PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    with browser.new_context() as context:
        yield context.new_page()
