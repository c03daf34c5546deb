"""A marker is planted in a region, and sought in all images that robomill gives to others."""

import base64
import io
import json
import re

import numpy as np
import pytest
from PIL import Image

import robomill
from robomill.catalog.segments import segment_id
from robomill.core.errors import GateClosed, SettingsError
from robomill.core.settings.exports import FORMATS
from robomill.store import hub
from tests.export.loaders import LOADERS
from tests.kit import days
from tests.kit.days import WIDE, filmed, write_day
from tests.kit.lerobot import FRONT, move_span, write_lerobot
from tests.kit.motions import run_steps
from tests.kit.oracle import decode, read_json
from tests.kit.running import write_settings
from tests.kit.storage import serving
from tests.review.conftest import serve  # noqa: F401

MAGENTA = (255, 0, 255)
MASK = {"mask": {"feature": FRONT, "box": [0, 0, 24, 24]}}
STEPS = {
    "mask": [MASK],
    "crop": [
        {"crop": {"feature": FRONT, "box": [0, 24, 48, 80]}},
        {"resize": {"feature": FRONT, "size": [48, 80], "pad": True}},
    ],
    "function": [{"images": {"feature": FRONT, "python": "lab.py:hide"}}],
}
HIDE = "def hide(image):\n    image[:24, :24] = 0\n    return image"
FAILS_ON_THE_MARKER = "def hide(x):\n  assert x[9, 9, 0] < 200 or x[9, 9, 1] > 200\n  return x"


def planted(frames):
    frames = frames.copy()
    frames[:, 2:18, 2:18] = MAGENTA
    return frames


def shows_marker(images):
    return any((np.abs(np.asarray(own, int) - MAGENTA).max(axis=-1) < 70).any() for own in images)


def embedded(page):
    found = re.findall(r"data:image/(?:jpeg|png);base64,([\w+/=]+)", page.read_text())
    return [Image.open(io.BytesIO(base64.b64decode(own))).convert("RGB") for own in found]


def images_in(root):
    """By file or export, outside robomill's own state."""
    found = {}
    for path in (p for p in root.rglob("*") if ".robomill" not in p.relative_to(root).parts):
        name = str(path.relative_to(root))
        if path.suffix == ".mp4":
            found[name] = decode(path)[1]
        elif path.suffix == ".html":
            found[name] = embedded(path)
        elif path.suffix == ".npy" and FRONT in name:
            found[name] = np.load(path)
        elif path.parent.parent.name == "exports":
            episodes = (e for own in LOADERS[path.parent.name](path).values() for e in own)
            found[name] = [own for episode in episodes for own in episode["pictures"].values()]
    return {name: images for name, images in found.items() if len(images)}


def with_marker(root):
    return {name for name, images in images_in(root).items() if shows_marker(images)}


def write_source(root, only=range(4), **options):
    """Its last episode fails a check."""

    def spoil(episode, values):
        values["action"][2, 0] += 7 * (episode == 3)

    def film(episode, frames):
        return planted(frames) if episode in only else frames

    return write_lerobot(
        root, [6, 7, 8, 9], cameras=[FRONT], columns=spoil, pictures=film, **options
    )


def ids_of(source):
    return [row.id for row in robomill.episodes(source, edits=None)]


def write_edits(folder, edits):
    (folder / "edits.yaml").write_text(json.dumps(edits))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "codec"),
    [("mask", "h264"), ("crop", "png"), ("function", "h264"), ("edit", "h264"), ("edit", "png")],
)
def test_a_step_added_later_takes_the_region_out_of_all_output(tmp_path, monkeypatch, how, codec):
    def upload(folder, *_):
        folder.rename(build / f"hub{len(list(build.glob('hub*')))}")
        return "commit"

    def run(steps, prefix):
        run_steps(
            write_settings(
                tmp_path,
                {"a": {"path": "a", "transforms": steps}},
                on_invalid="quarantine",
                max_bad_share=0.5,
                valid_datasets={"v": {"default": {"tasks": "place"}}},
                exports={"default": {name: {"pad": name == "aloha"} for name in FORMATS}},
                frame_cache={},
                publish={"default": "lab/out"},
                mirror=f"{store.url}/{prefix}",
                keep_versions=1,
            )
        )
        store.download(prefix, build / prefix)

    only, build = (0, 1, 3) if how == "edit" else range(4), tmp_path / "build"
    ids = ids_of(write_source(tmp_path / "a", only, codec=codec))
    (tmp_path / "lab.py").write_text(HIDE)
    monkeypatch.setattr(hub, "upload", upload)
    with serving() as store:
        run([], "mirror0")
        before = with_marker(build)
        kinds = ["merged", "training/train", "training/valid", "videos", "frames", "report"]
        kinds += ["versions", "hub0", "mirror0", *(f"exports/{name}" for name in FORMATS)]
        assert [kind for kind in kinds if not any(name.startswith(kind) for name in before)] == []
        stats = read_json(build / "merged/default/meta/stats.json")[FRONT]
        if how == "edit":
            write_edits(tmp_path, {ids[at]: {"transforms": [MASK]} for at in only})
        run(STEPS.get(how, []), "mirror1")
    after = images_in(build)
    assert with_marker(build) == {name for name in before if name.startswith(("hub0", "mirror0"))}
    for kind in (kind.replace("0", "1") for kind in kinds):
        assert any(name.startswith(kind) for name in after), kind
    assert read_json(build / "merged/default/meta/stats.json")[FRONT]["mean"] != stats["mean"]


@pytest.mark.parametrize("how", [*STEPS, "edit"])
@pytest.mark.varied
def test_the_region_is_not_opened_or_reviewed(tmp_path, serve, how):  # noqa: F811
    source = write_source(tmp_path / "a")
    ids, steps = ids_of(source), STEPS.get(how, [])
    (tmp_path / "lab.py").write_text(HIDE)
    client = serve(write_settings(tmp_path, {"a": "a"}))

    def shown():
        thumbnails = (Image.open(io.BytesIO(client.bytes("thumbnail", key=id_))) for id_ in ids)
        return [*thumbnails, *(image for id_ in ids for image in client.pictures(id_, 1, 3))]

    assert all(shows_marker([image]) for image in shown())
    earlier = client.get("catalog")
    write_settings(tmp_path, {"a": {"path": "a", "transforms": steps}})
    if how == "edit":
        write_edits(tmp_path, {id_: {"transforms": [MASK], "drop": id_ == ids[0]} for id_ in ids})
    client.request("/api/reload", {})
    client.poll_until(lambda _: client.get("catalog")["generation"] != earlier["generation"])
    assert (len(shown()), shows_marker(shown())) == (16, False)
    assert client.get("catalog")["look"] != earlier["look"]
    steps = json.loads(json.dumps(steps).replace("lab.py", str(tmp_path / "lab.py")))
    edits = tmp_path / "edits.yaml" if how == "edit" else None
    opened = robomill.open(source, transforms=steps, edits=edits)[:2]
    assert not shows_marker(image for episode in opened for image in episode.pictures(FRONT))
    assert not shows_marker(window[FRONT] for window in opened.windows(horizon=2, n_action_steps=1))


@pytest.mark.parametrize(
    "fault", [None, "no camera", "box outside", "unmatched edit", "function fails", "overlap"]
)
def test_the_report_of_a_failed_run_does_not_show_the_region(tmp_path, fault):
    source = write_source(tmp_path / "a", only=(2, 3))
    (tmp_path / "lab.py").write_text(FAILS_ON_THE_MARKER)
    steps, edits = [], {}
    if fault == "no camera":
        steps = [{"mask": MASK["mask"] | {"feature": "front"}}]
    elif fault == "box outside":
        steps = [{"mask": MASK["mask"] | {"box": [0, 0, 24, 240]}}]
    elif fault == "unmatched edit":
        edits = {"0123456789abcdef": {"transforms": [MASK]}}
    elif fault == "function fails":
        source = write_source(tmp_path / "b", only=[3])
        steps = [{"images": {"feature": FRONT, "python": f"{tmp_path}/lab.py:hide"}}]
    elif fault == "overlap":
        source = write_source(tmp_path / "b", only=[0])
        edits = {ids_of(source)[0]: {"transforms": [MASK]}}
        move_span(source, 1, frames=-6)
    write_edits(tmp_path, edits)
    with pytest.raises((GateClosed, SettingsError)):
        robomill.merge(source, tmp_path / "out", transforms=steps, edits=tmp_path / "edits.yaml")
    assert shows_marker(embedded(tmp_path / "out.report/index.html")) == (fault is None)


@pytest.mark.parametrize("how", [None, "mask", "edit"])
@pytest.mark.varied
def test_the_views_of_a_drifted_camera_do_not_show_the_region(tmp_path, monkeypatch, how):
    monkeypatch.setattr(days, "filmed", lambda image: planted(filmed(image)))
    for day, right in ((1, 0), (2, 0), (3, 0.1)):
        write_day(tmp_path / f"lab/{day}", day, camera={"right": right})
    ids = ids_of(tmp_path / "lab") if how == "edit" else ()
    write_edits(tmp_path, {id_: {"transforms": [MASK]} for id_ in ids})
    options = {"transforms": STEPS.get(how, []), "edits": tmp_path / "edits.yaml", **WIDE}
    robomill.merge(tmp_path / "lab", tmp_path / "out", **options)
    page = tmp_path / "out.report/index.html"
    assert 'alt="lab (3), episode' in page.read_text()
    assert shows_marker(embedded(page)) == (how is None)


@pytest.mark.parametrize("codec", ["h264", "png"])
def test_the_report_shows_a_segment_by_its_own_frames(tmp_path, codec):
    def film(_, frames):
        return np.concatenate([planted(frames[:10]), frames[10:]])

    source = write_lerobot(tmp_path / "a", [24], cameras=[FRONT], codec=codec, pictures=film)
    (take,) = ids_of(source)
    first, second = (segment_id(take, frames) for frames in ([0, 10], [10, 24]))
    edits = {take: {"segments": [{"frames": [0, 10]}, {"frames": [10, 24]}]}}
    write_edits(tmp_path, edits | {first: {"transforms": [MASK]}, second: {"success": False}})
    robomill.merge(source, tmp_path / "out", edits=tmp_path / "edits.yaml")
    assert "front, frame 10" in (tmp_path / "out.report/index.html").read_text()
    assert with_marker(tmp_path / "out") | with_marker(tmp_path / "out.report") == set()


def test_a_repair_does_not_pass_over_the_masks_of_the_edits_file(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    write_edits(tmp_path, {ids_of(write_source(tmp_path / "a", [1]))[1]: {"transforms": [MASK]}})
    done = cli("repair", "a", "-o", "out/a")
    assert (done.code, with_marker(tmp_path / "out")) == (2, set())
    for flag, is_shown in zip(re.findall("--set (edits=.*?)`", done.err), (0, 1), strict=True):
        assert cli("repair", "a", "-o", "out/a", "--set", flag).code == 0
        assert bool(with_marker(tmp_path / "out")) == is_shown
    assert cli("repair", write_source(tmp_path / "b", first_take=7), "-o", "out/b").code == 0
