"""Small inputs that stand for exponential or endless work get a result or a refusal."""

import glob
import json

import h5py
import pytest
import zarr
from google.protobuf import descriptor_pb2
from mcap.writer import Writer

from robomill.core.findings import Unreadable
from robomill.core.settings import Source
from robomill.sources.faults import reading
from robomill.sources.locate import expand, locate
from tests.kit.every_format import WRITERS, contents
from tests.kit.reading import read_all

LEVELS = 28


def refusal(path, **settings):
    with pytest.raises(Unreadable) as raised, reading():
        read_all(path, **settings)
    return raised.value.finding


def linked_twice(folder, levels, names=("left", "right")):
    """Links lead from each folder to the next, so that the paths double with each level."""
    for level in range(levels + 1):
        (folder / f".{level}").mkdir(parents=True)
    for level in range(levels):
        for name in names:
            (folder / f".{level}" / name).symlink_to(f"../.{level + 1}")
    (folder / "tree").symlink_to(".0")


@pytest.mark.parametrize("link", [lambda to: to, lambda to: h5py.SoftLink(to.name)])
@pytest.mark.parametrize("is_circle", [False, True])
def test_hdf5_groups_linked_twice_or_in_a_circle(tmp_path, link, is_circle):
    path = WRITERS["ALOHA"](tmp_path)
    with h5py.File(path, "r+") as file:
        group = top = file.create_group("tree")
        for _ in range(LEVELS):
            inner = group.create_group("left")
            group["right"], group = link(top if is_circle else inner), inner
    finding = refusal(path)
    assert (finding.code, "tree" in finding.problem) == ("limit-exceeded", True)


def test_an_hdf5_group_with_two_names_is_read_under_both(tmp_path):
    path = WRITERS["ALOHA"](tmp_path)
    with h5py.File(path, "r+") as file:
        file["left/force"] = [1.0, 2.0, 3.0]
        file["right"] = file["left"]
    (episode,) = read_all(path)
    assert episode.rows["left.force"] == episode.rows["right.force"]


@pytest.mark.parametrize("link", [h5py.SoftLink("/loop"), h5py.ExternalLink("a.hdf5", "/")])
def test_hdf5_links_to_themselves(tmp_path, link):
    path = WRITERS["ALOHA"](tmp_path)
    with h5py.File(path, "r+") as file:
        file["loop"] = link
    assert refusal(path, follow_links=True).code in ("unreadable", "limit-exceeded")


def test_hdf5_images_that_are_only_declared(tmp_path):
    path = WRITERS["ALOHA"](tmp_path)
    with h5py.File(path, "r+") as file:
        file.create_dataset("huge", (3, 10**5, 10**5, 3), "u1", chunks=(1, 64, 64, 3))
        file.create_dataset("wide", (3, 10**12), "u1", chunks=(1, 64))
    (episode,) = read_all(path, allow_missing_chunks=True)
    codes = {finding.feature: finding.code for finding in episode.findings}
    assert codes == {"huge": "limit-exceeded", "wide": "data-unread"}


def test_zarr_groups_linked_twice(tmp_path):
    path = WRITERS["replay buffer"](tmp_path)
    linked_twice(path / "data", LEVELS)
    assert refusal(path).code == "limit-exceeded"


def test_a_zarr_array_of_countless_chunks(tmp_path):
    path = WRITERS["replay buffer"](tmp_path)
    meta = zarr.open_group(path / "meta")
    meta.create_array("episode_ends", shape=(10**12,), chunks=(1,), dtype="i8", overwrite=True)
    assert refusal(path).code == "limit-exceeded"


@pytest.mark.parametrize("pattern", ["", "/**/*.hdf5", "/**", "/**/**/*.csv"])
@pytest.mark.parametrize("kind", ["ALOHA", "CSV"])
@pytest.mark.varied
def test_folders_linked_many_times(tmp_path, pattern, kind):
    (tmp_path / "take").mkdir()
    path = WRITERS[kind](tmp_path / "take")
    linked_twice(tmp_path, 8, "abcdef")
    if (kind == "CSV" and "hdf5" in pattern) or (kind == "ALOHA" and "csv" in pattern):
        assert expand(f"{tmp_path}{pattern}") == []
    else:
        found = locate("a", Source(path=f"{tmp_path}{pattern}")).recordings
        assert [own.path for own in found] in ([path], [path / "a.csv"])


@pytest.mark.parametrize("pattern", ["**", "**/*.png", "t*/**/top/**", "**/top", "absent/**"])
def test_a_pattern_matches_what_a_recursive_glob_does(tmp_path, pattern):
    WRITERS["CSV"](tmp_path / "take" / "[1]")
    (tmp_path / "twin").symlink_to("take")
    matched = {own.rstrip("/") for own in glob.glob(f"{tmp_path}/{pattern}", recursive=True)}
    assert set(map(str, expand(f"{tmp_path}/{pattern}"))) == matched - {f"{tmp_path}/absent"}


@pytest.mark.parametrize("levels", [300, 100_000])
@pytest.mark.parametrize(
    ("kind", "name"),
    [("LeRobot 3", "meta/info.json"), ("RLDS", "a/features.json"), ("Unitree", "data.json")],
)
def test_deep_json(tmp_path, kind, name, levels):
    path = WRITERS[kind](tmp_path)
    (tmp_path / name).write_text('{"sequence": {"feature": ' * levels + "1" + "}}" * levels)
    assert refusal(path).code == "limit-exceeded"


def test_millions_of_listed_episodes_that_no_shard_holds(tmp_path):
    path = WRITERS["RLDS"](tmp_path)
    info = json.loads((path / "dataset_info.json").read_text())
    info["splits"][0]["shardLengths"][0] = "19000000"
    (path / "dataset_info.json").write_text(json.dumps(info))
    assert refusal(path).code == "file-missing"


@pytest.mark.parametrize("key", ["custom_data", "relative_file_paths", "ros_distro"])
def test_aliases_in_the_index_of_a_bag(tmp_path, key):
    path = WRITERS["SQLite"](tmp_path)
    lists = [f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]" for n in range(2 * LEVELS)]
    last = f"rosbag2_bagfile_information: {{{key}: {{k: *a{2 * LEVELS}}}}}"
    (path / "metadata.yaml").write_text("\n".join(["a0: &a0 [x]", *lists, last]))
    assert bool(contents(path)) == (key == "custom_data")


def write_message(path, encoding, schema, data):
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel("/cmd", encoding, writer.register_schema(*schema))
        writer.add_message(channel, 1, data, 1)
        writer.finish()
    return path


def doubling(last):
    parts = [f"T{n + 1} a\nT{n + 1} b\n{'=' * 80}\nMSG: lab/T{n + 1}\n" for n in range(LEVELS)]
    return "".join(parts) + last


@pytest.mark.parametrize("encoding", ["cdr", "ros1"])
@pytest.mark.parametrize(
    "definition",
    [
        "lab/T0 a\nlab/T0 b",
        doubling(""),
        doubling("float64 x"),
        doubling("float64[0] x"),
        f"Void[] a\n{'=' * 80}\nMSG: lab/Void\n",
    ],
    ids=["recursive", "empty", "numbers", "no numbers", "countless"],
)
def test_ros_definitions_without_end(tmp_path, encoding, definition):
    is_ros1 = encoding == "ros1"
    schema = ("lab/T0" if is_ros1 else "lab/msg/T0", f"ros{2 - is_ros1}msg", definition.encode())
    data = b"\0\1\0\0" * (not is_ros1) + b"\xff" * 16
    path = write_message(tmp_path / "a.mcap", encoding, schema, data)
    assert refusal(path, action=["/cmd"]).code in ("limit-exceeded", "unreadable")


@pytest.mark.parametrize("is_recursive", [False, True])
def test_protobuf_definitions_without_end(tmp_path, is_recursive):
    files = descriptor_pb2.FileDescriptorSet()
    file = files.file.add(name="lab.proto", syntax="proto3")
    for level in range(LEVELS + 1):
        message = file.message_type.add(name=f"T{level}")
        for number in (1, 2) if level < LEVELS else ():
            inner = f".T{0 if is_recursive else level + 1}"
            message.field.add(name=f"a{number}", number=number, type=11, label=1, type_name=inner)
    schema = ("T0", "protobuf", files.SerializeToString())
    path = write_message(tmp_path / "a.mcap", "protobuf", schema, b"")
    assert refusal(path, action=["/cmd"]).code == "limit-exceeded"
