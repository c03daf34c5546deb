"""Give what a file declares another type, or take it away. A reader may refuse, but never crash."""

import contextlib
import copy
import json
import random

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from mcap.reader import make_reader
from mcap.writer import Writer

from tests.kit.every_format import WRITERS, contents

ATTEMPTS = 40
ODD = [None, True, -1, 0, 2.5, 10**30, float("nan"), "", "x", "{", [], [[]], ["x"], [1, 2], {}]
ODD += [{"x": 1}, [{}], [None]]
ARRAYS = [7, "x", h5py.Empty("f4"), [], [1.5], [b"a", b"b", b"c"], [b"a"] * 4, [True] * 4]
ARRAYS += [np.zeros(shape) for shape in (3, 4, (3, 0), (4, 2, 2))] + [np.zeros(4, "f4,i4")]


def mutated(value, chance):
    """Replace or remove one value, at any depth."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.15:
        return chance.choice(ODD)
    value = copy.copy(value)
    at = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del value[at]
    else:
        value[at] = mutated(value[at], chance)
    return value


def mutate_text(file, chance):
    if file.suffix == ".jsonl":
        rows = mutated(list(map(json.loads, file.read_text().splitlines())), chance)
        file.write_text("\n".join(map(json.dumps, rows if isinstance(rows, list) else [rows])))
    else:
        load = yaml.safe_load if file.suffix == ".yaml" else json.loads
        file.write_text(json.dumps(mutated(load(file.read_text()), chance)))


def mutate_parquet(file, chance):
    table = pq.read_table(file)
    name, odd = chance.choice(table.column_names), chance.choice(ODD)
    table = table.drop_columns(name)
    with contextlib.suppress(OverflowError, pa.ArrowException):
        pq.write_table(table.append_column(name, pa.array([odd] * len(table))), file)
        return
    pq.write_table(table, file)


def mutate_hdf5(file, chance):
    with h5py.File(file, "r+") as top:
        names = []
        top.visit(names.append)
        attributes = [(top[name].attrs, key) for name in ("/", *names) for key in top[name].attrs]
        if attributes and chance.random() < 0.5:
            owner, key = chance.choice(attributes)
            is_json = str(owner[key]).startswith("{") and chance.random() < 0.7
            text = json.dumps(mutated(json.loads(owner[key]), chance)) if is_json else None
            owner[key] = text or chance.choice(ARRAYS)
        else:
            del top[name := chance.choice(names)]
            if chance.random() < 0.2:
                top.create_group(name)
            elif chance.random() < 0.9:
                top[name] = chance.choice([*ARRAYS, h5py.SoftLink("/absent")])


def mutate_messages(file, chance):
    with file.open("rb") as stream:
        messages = list(make_reader(stream).iter_messages())
    odd, channels = chance.randrange(len(messages)), {}
    with file.open("wb") as stream:
        writer = Writer(stream)
        writer.start()
        for at, (_, channel, message) in enumerate(messages):
            if channel.topic not in channels:
                channels[channel.topic] = writer.register_channel(channel.topic, "json", 0)
            content = json.loads(message.data)
            data = json.dumps(mutated(content, chance) if at == odd else content).encode()
            writer.add_message(channels[channel.topic], message.log_time, data, message.log_time)
        writer.finish()


MUTATIONS = dict.fromkeys((".json", ".jsonl", ".yaml", ".zarray", ".zattrs"), mutate_text)
MUTATIONS |= {".parquet": mutate_parquet, ".hdf5": mutate_hdf5, ".h5": mutate_hdf5}
MUTATIONS |= {".mcap": mutate_messages}
UNDECLARED = ("MCAP", "Foxglove", "ROS 1", "zstd", "NPZ", "AVI", "Matroska")


@pytest.mark.parametrize("kind", [kind for kind in WRITERS if kind not in UNDECLARED])
@pytest.mark.varied
def test_odd_metadata_gives_a_result_or_a_finding(tmp_path, kind):
    path, chance = WRITERS[kind](tmp_path), random.Random(kind)
    files = [
        file for file in sorted(tmp_path.rglob("*")) if (file.suffix or file.name) in MUTATIONS
    ]
    assert contents(path)
    refused = 0
    for _ in range(ATTEMPTS):
        file = chance.choice(files)
        whole = file.read_bytes()
        MUTATIONS[file.suffix or file.name](file, chance)
        refused += contents(path) is None
        file.write_bytes(whole)
    assert refused
