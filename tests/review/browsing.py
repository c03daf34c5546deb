import contextlib

from robomill.core.settings.edits import load_edits
from robomill.review.edits_file import as_plain
from tests.kit.running import wait_for


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def assert_saved(path, wanted):
    wait_for(lambda: as_plain(load_edits(path)) == wanted, f"{wanted} in the edits file", 30, 0.05)


def labels(page):
    return page.locator("#rows a")


def box_of(part):
    """A part has no box while it is hidden, or if it is drawn anew just as it is measured."""
    return wait_for(part.bounding_box, f"{part} to be shown", 30, 0.05)


@contextlib.contextmanager
def holding(page, name):
    """Hold the page's next call of this name. The list has its route once the block has ended."""
    held = []
    page.route(f"**/api/{name}*", lambda route: held.append(route), times=1)
    yield held
    # Playwright runs a handler only while it is being asked something.
    wait_for(lambda: page.title() and held, f"a call of {name}", 30, 0.05)
