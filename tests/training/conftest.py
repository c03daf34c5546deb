import pytest

from tests.training.project import record


@pytest.fixture
def recorded(tmp_path):
    record(tmp_path)
    return tmp_path
