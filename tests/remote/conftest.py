import pytest

from tests.kit.storage import serving


@pytest.fixture
def store():
    with serving() as served:
        yield served
