import pytest

import robomill
from tests.kit.motions import write_motions


@pytest.fixture
def ids(tmp_path, monkeypatch):
    """Of four episodes in the folder `in`, whose states start with 0 to 3 and the frame."""
    monkeypatch.chdir(tmp_path)
    write_motions(tmp_path / "in", [0, 1, 2, 3])
    return [row.id for row in robomill.episodes("in")]
