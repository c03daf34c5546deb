"""Depth in millimetres and in metres shares a dataset."""

import io

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import robomill
from tests.kit.formats import write_aloha
from tests.kit.lerobot import edit_info, write_lerobot
from tests.kit.oracle import read_json
from tests.kit.reading import FPS, pictures_of

DEPTH = "observation.images.depth"
METRES = np.linspace(0.5, 2.5, 32 * 48).reshape(32, 48)


def with_depth_images(root, take, unit, dtype):
    write_lerobot(root, [4], take, cameras=())
    stored = (METRES * {"mm": 1000, "m": 1}[unit]).astype(dtype)
    Image.fromarray(stored).save(file := io.BytesIO(), "TIFF")
    (path,) = root.glob("data/*/*")
    cells = pa.array([{"bytes": file.getvalue(), "path": ""}] * 4)
    pq.write_table(pq.read_table(path).append_column(DEPTH, cells), path)
    feature = {
        "dtype": "image",
        "shape": [32, 48, 1],
        "info": {"is_depth_map": True, "depth_unit": unit},
    }
    edit_info(root, lambda info: info["features"].update({DEPTH: feature}))
    return root


@pytest.mark.parametrize(("dtype", "as_video"), [("u2", True), ("u2", False), ("f4", False)])
def test_both_units_give_the_same_distances(tmp_path, merge, dtype, as_video):
    sources = [
        with_depth_images(tmp_path / "mm", 1, "mm", dtype),
        with_depth_images(tmp_path / "m", 2, "m", "f4"),
    ]
    if as_video:
        sources = [merge(source, name=f"video_{source.name}") for source in sources]
    merged = merge(*sources)
    assert read_json(merged / "meta/info.json")["features"][DEPTH]["info"]["depth_unit"] == "m"
    assert np.ravel(read_json(merged / "meta/stats.json")[DEPTH]["mean"]) == pytest.approx(
        [1.5], abs=0.01
    )
    robomill.export(sources, tmp_path / "out", "robomimic")
    with h5py.File(next((tmp_path / "out").glob("*.hdf5"))) as file:
        for number in range(2):
            assert np.allclose(pictures_of(merged, number)["depth"], METRES, atol=0.003)
            assert np.allclose(file[f"data/demo_{number}/obs/depth"][..., 0], METRES, atol=0.003)


def test_another_range_is_still_a_mismatch(tmp_path, cli):
    sources = [with_depth_images(tmp_path / f"s{take}", take, "m", "f4") for take in (1, 2)]
    edit_info(
        sources[1], lambda info: info["features"][DEPTH]["info"].update({"video.depth_max": 3})
    )
    done = cli("merge", *sources, "-o", tmp_path / "out")
    assert (done.code, "feature-mismatch" in done.out) == (1, True)


def test_floats_in_millimetres_are_not_clipped_to_one_distance(tmp_path, cli):
    path = write_aloha(tmp_path / "episode_0.hdf5", 1)
    depths = np.repeat(METRES[None], 9, axis=0).astype("f4")
    for frame in range(9):
        depths[frame, :16, 4 * frame :][:, :12] = 0  # Holes that move, so it is not frozen.
    with h5py.File(path, "r+") as file:
        file["observations/depth"] = depths * 1000
    done = cli("merge", path, *FPS, "-o", tmp_path / "refused")
    assert (done.code != 0, "nearly all past 10 m" in " ".join(done.out.split())) == (True, True)
    (tmp_path / "lab.py").write_text("def metres(image):\n    return image / 1000\n")
    step = {"images": {"feature": DEPTH, "python": f"{tmp_path}/lab.py:metres"}}
    merged = robomill.merge(path, tmp_path / "out", fps=30, transforms=[step])
    assert np.allclose(pictures_of(merged.path)["depth"], depths, atol=0.011)
