"""Chunks give back what went in, and thinning keeps what a chart needs."""

import numpy as np
import pytest

from stream.estimators.columns import EstimateColumns, ReadingColumns
from stream.store.history.blocks import BUCKET, STATE, as_block, chunks_of, joined, opened, thinned
from tests.support import START


def readings(rng, size, entities):
    """Two inputs, of which each reading has one."""
    which = rng.integers(2, size=size)[:, None] == [0, 1]
    values = np.where(which, rng.normal(101_325, 50, (size, 2)), np.nan)
    names = [f"é{number}" for number in rng.integers(entities, size=size)]
    time = START + rng.random(size) * 7200
    return ReadingColumns(["p"] * len(names), (("a", "a"), ("b", "b")), names, time, which.astype(np.int8), values)


def rows(block):
    names = [block.names[code] for code in block.entity]
    return list(zip(names, block.time.tolist(), np.nan_to_num(block.values, nan=-1).tolist(), strict=True))


@pytest.mark.parametrize(("size", "entities"), [(1, 1), (5000, 1), (5000, 7), (9000, 9000)])
def test_chunks_hold_every_row_exactly(size, entities):
    block = as_block(readings(np.random.default_rng(size), size, entities))
    chunks = list(chunks_of(block))
    assert rows(joined([opened(chunk.data) for chunk in chunks])) == sorted(rows(block), key=lambda row: row[0])
    for name in block.names[:3]:
        holding = [chunk for chunk in chunks if chunk.first_entity <= name <= chunk.last_entity]
        assert rows(joined([opened(chunk.data, name) for chunk in holding])) == rows(block.of(name))
    assert opened(chunks[0].data, "nobody") is None


def test_a_damaged_chunk_is_passed_over():
    data = bytearray(next(chunks_of(as_block(readings(np.random.default_rng(0), 100, 2)))).data)
    data[-20] ^= 1
    assert opened(bytes(data)) is None


def test_thinning_keeps_each_inputs_ends_and_extremes_in_every_bucket():
    def summary(block):
        groups = {}
        for name, time, values in sorted(rows(block)):
            for column in 2, 3:
                if values[column] != -1:
                    groups.setdefault((name, time // BUCKET, column), []).append(values[column])
        return {key: (each[0], each[-1], min(each), max(each)) for key, each in groups.items()}

    block = as_block(readings(np.random.default_rng(1), 6000, 3))
    assert summary(thinned(block)) == summary(block)
    assert len(thinned(block)) <= 4 * len(summary(block))


def test_states_keep_their_names_across_configs():
    def estimate(states, state):
        probabilities, one = np.eye(len(states))[[states.index(state)]], np.ones(1, np.int64)
        return as_block(
            EstimateColumns(["p"], states, ["a"], one, one * states.index(state), one < 1, one, probabilities, one)
        )

    block = joined([estimate(("off", "on"), "on"), estimate(("on", "idle", "off"), "off")])
    assert [block.states[int(code)] for code in block.column(STATE)] == ["on", "off"]
    assert block.column(("probability", "on")).tolist() == [1, 0]
