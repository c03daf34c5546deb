import contextlib
import io

import pytest

from robomill.core.settings import Source
from robomill.sources.bulk import outline_of
from robomill.sources.formats import open_recording
from tests.kit.every_format import WRITERS


class Noting(io.BytesIO):
    """`copy` has exactly the bytes that were read, and else zeros."""

    def __init__(self, data):
        super().__init__(data)
        self.copy = bytearray(len(data))

    def read(self, size=-1):
        at, data = self.tell(), super().read(size)
        self.copy[at : self.tell()] = data
        return data

    def readinto(self, buffer):
        data = self.read(len(buffer))
        memoryview(buffer).cast("B")[: len(data)] = data
        return len(data)


def listed(path):
    with contextlib.closing(open_recording(path, Source(path="a"))) as own:
        return own.format, list(own.numbers), own.metadata, list(own.inspect())


@pytest.mark.parametrize(
    "kind", ["robomimic", "LIBERO", "ALOHA", "ManiSkill", "DROID", "RoboTwin", "MCAP", "Foxglove"]
)
def test_the_outline_of_a_file_has_every_byte_that_listing_its_episodes_reads(tmp_path, kind):
    WRITERS[kind](tmp_path)
    (path,) = (file for file in tmp_path.rglob("*") if file.suffix in (".h5", ".hdf5", ".mcap"))
    whole, file = listed(path), Noting(path.read_bytes())
    assert outline_of(path.name, ())(file, len(file.copy))
    assert file.copy != path.read_bytes()
    path.write_bytes(file.copy)
    assert listed(path) == whole
