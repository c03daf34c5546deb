import numpy as np
import pytest

from robomill.core.findings import Unreadable
from robomill.sources.images import frames_of


@pytest.mark.parametrize("scale", [1, 1 / 255])
def test_dark_opening_pictures_stored_as_floats_stay_dark(scale):
    levels = [0, 1, 1, 200, 1]
    stored = [np.full((16, 16, 3), level * scale, np.float32) for level in levels]
    assert [picture.max() for picture in frames_of(lambda: stored).read()] == levels


@pytest.mark.parametrize("types", [("u2", "u1"), ("u2", "f4"), ("f4", "u2"), ("u1", "u2")])
def test_the_images_of_a_camera_have_one_scale(types):
    stored = [np.ones((16, 16), own) for own in types]
    with pytest.raises(Unreadable, match="Image 1 holds"):
        list(frames_of(lambda: stored).read())


def test_depth_may_differ_in_its_number_of_bits():
    stored = [np.full((16, 16), 900, own) for own in ("u2", "i4")]
    assert [image.max() for image in frames_of(lambda: stored).read()] == [900, 900]
