"""The adapter's own logic, with the shuffle and the state store played by lists and dicts."""

import math
import random
import zlib
from collections import Counter, defaultdict
from pathlib import Path

import msgspec
import numpy as np
import pytest

from stream import Engine, Message, parse_config
from stream.errors import BeliefstreamError
from stream.integrations.spark import pages as pages_module
from stream.integrations.spark import shuffle_blocks
from stream.integrations.spark.pages import Pages
from stream.integrations.spark.partitioner import CAUGHT_UP, DOWNTIME, Partitioner, mark_topic
from stream.integrations.spark.shard import run_micro_batch
from stream.integrations.spark.shuffle_blocks import Remarks, in_order, pack
from stream.recordings.replay import replayed
from tests.contract.feeds import generate
from tests.examples import EXAMPLES, LOT, PRESS, ROOM, config_of
from tests.integrations.spark import fleet
from tests.support import START


def shuffled(partitioner, messages, rng, tasks=3):
    """Each shard's batches, after the messages were dealt to tasks at random."""
    hands, arrived = defaultdict(list), defaultdict(list)
    for offset in range(len(messages)):
        hands[rng.randrange(tasks)].append(offset)
    for hand in hands.values():
        blocks = [([messages[at] for at in part], part) for part in np.array_split(np.array(hand), 5)]
        for batch in pack(partitioner, blocks, Remarks()):
            for row in batch.to_pylist():
                arrived[row["shard"]].append((row["start"], row["block"]))
    return {shard: list(in_order([each for _, each in sorted(rows)], Remarks())) for shard, rows in arrived.items()}


class PageStore(dict):
    reads = 0

    def get(self, number):
        self.reads += 1
        return super().get(number)


class Cluster:
    def __init__(self, config, shards):
        self.partitioner, self.stores, self.rng = Partitioner(config, shards), defaultdict(PageStore), random.Random(0)

    def micro_batch(self, messages, tick=0):
        outputs, batches = [], shuffled(self.partitioner, messages, self.rng)
        for shard in range(self.partitioner.shards):
            pages = Pages(self.stores[shard], self.partitioner.shards)
            outputs += run_micro_batch(self.partitioner, shard, pages, batches.get(shard, []), tick)
            pages.write()
        return outputs


@pytest.fixture(autouse=True)
def small_sizes(monkeypatch):
    monkeypatch.setattr(shuffle_blocks, "_MOST_PACKED_AT_ONCE", 50)
    monkeypatch.setattr(shuffle_blocks, "_ENGINE_BATCH", 20)
    monkeypatch.setattr(pages_module, "_PAGE_BYTES", 2000)


def counted(outputs):
    return sum((output.counts for output in outputs), Counter())


@pytest.mark.parametrize(("shards", "publish"), [(1, "changes"), (3, "every"), (16, "changes")])
def test_shards_run_to_the_end_as_one_engine_does(tmp_path, shards, publish):
    config, messages = fleet.config(tmp_path, publish), fleet.feed(shards)
    alone, partitioner = list(replayed(Engine(config), [messages])), Partitioner(config, shards)
    spread = [
        output
        for shard, batches in shuffled(partitioner, messages, random.Random(1)).items()
        for output in replayed(partitioner.engine(shard), batches)
    ]
    assert fleet.published(spread) == fleet.published(alone)
    assert fleet.rejected(spread) == fleet.rejected(alone)
    assert counted(spread) == counted(alone)
    assert {"bad_clock", "duplicates", "expired"} <= {event for _, event in counted(alone)}
    assert {"malformed", "bad_entity", "bad_command"} <= {code for _, code, _ in fleet.rejected(alone)}


@pytest.mark.parametrize(("size", "publish"), [(17, "changes"), (60, "every"), (500, "changes")])
def test_micro_batches_give_what_one_engine_gives(tmp_path, size, publish):
    config, messages = fleet.config(tmp_path, publish), fleet.feed(size, 700)
    cluster, end = Cluster(config, 4), messages[-1].time + 30
    spread = [each for at in range(0, len(messages), size) for each in cluster.micro_batch(messages[at : at + size])]
    spread += cluster.micro_batch([], end - 11) + cluster.micro_batch([], end)
    alone = [Engine(config).process(messages, end)]
    assert fleet.published(spread) == fleet.published(alone)
    assert fleet.rejected(spread) == fleet.rejected(alone)
    assert counted(spread) == counted(alone)


@pytest.mark.parametrize("size", [23, 1000])
def test_a_backlog_after_downtime_is_taken_as_the_service_takes_it(tmp_path, size):
    settings = fleet.settings(tmp_path)
    settings["estimators"]["timed"] = PRESS | {"topic": "timed/{entity}", "time": "at", "step": "1s"}
    config, before, marks = parse_config(settings, tmp_path), fleet.feed(5, 300)[:-1], mark_topic("beliefs")
    since, now = before[-1].time, before[-1].time + 100

    def timed(at, arrival):
        return [Message(f"timed/{name}", {"load": at // 20 % 2 * 6, "at": at}, arrival) for name in "abc"]

    before += timed(since, since)
    backlog = [each for n in range(1, 100) for each in timed(since + n, now + n / 100)]
    backlog += [Message(topic, payload, now + 1) for topic, payload in fleet.traffic(random.Random(5), 50)]
    engine = Engine(config)
    alone = [engine.process(before), engine.resume(now), engine.process(backlog, now + 2), engine.process([], now + 30)]

    cluster, spread = Cluster(config, 4), []
    for part in (
        [*before, Message(marks, b"", since), Message(marks, DOWNTIME, now), *backlog[:10]],
        [*backlog[10:], Message(marks, CAUGHT_UP, now + 2)],
    ):
        spread += [each for at in range(0, len(part), size) for each in cluster.micro_batch(part[at : at + size])]
        spread += cluster.micro_batch([], now + 30)  # The first finds the backlog unfinished, and must do nothing.
    assert fleet.published(spread) == fleet.published(alone)
    assert counted(spread) == counted(alone)
    assert fleet.published(spread)["beliefs/timed/a"][-1]["readings"] == 100
    assert counted(spread)["timed", "late"] == 0
    unmarked = Engine(config)  # The control: without the marks, the downtime is taken for silence.
    unaware = [unmarked.process(before), unmarked.process(backlog, now + 2), unmarked.process([], now + 30)]
    assert fleet.published(unaware) != fleet.published(alone)


def test_a_late_message_counts_at_the_clock_of_the_whole_feed():
    config = parse_config(config_of(ROOM))
    first, late = Message("elsewhere", b"", START + 50), Message("room/a", b'{"motion": "on"}', START)
    cluster = Cluster(config, 8)
    spread = cluster.micro_batch([first]) + cluster.micro_batch([late])
    assert fleet.published(spread) == fleet.published([Engine(config).process([first, late])]) != {}


def test_only_entities_that_are_touched_or_due_are_restored(monkeypatch):
    cluster, restored, restore = Cluster(parse_config(config_of(ROOM)), 1), [], Engine.restore
    cluster.micro_batch([Message(f"room/{n}", b'{"noise": 50}', START + n / 1000) for n in range(2000)])
    monkeypatch.setattr(Engine, "restore", lambda *given: restored.extend(given[1]) or restore(*given))
    store = cluster.stores[0]
    store.reads = 0
    cluster.micro_batch([Message("room/1000", b'{"noise": 30}', START + 4.0025)])
    assert sorted(each.entity for each in restored) == ["0", "1", "1000", "2"]
    assert store.reads <= 5 < 100 < len(store)


def test_the_entity_limit_counts_those_that_were_not_restored():
    cluster = Cluster(parse_config(config_of(LOT, limits={"entities": 3})), 1)
    outputs = [each for n in (0, 1, 2, 3, 0) for each in cluster.micro_batch([Message(f"lot/{n}", b"ok", START)])]
    assert fleet.rejected(outputs) == {("lot/3", "too_many_entities", START): 1}


def test_state_that_does_not_fit_a_new_config_is_reported_and_kept():
    cluster = Cluster(before := parse_config(config_of(LOT)), 2)
    cluster.micro_batch([Message("lot/a", b"ok", START)])
    cluster.partitioner = Partitioner(parse_config(config_of(PRESS)), 2)
    assert [code for _, code, _ in fleet.rejected(cluster.micro_batch([], START + 1))] == ["misfit"]
    assert [Pages(store, 2).next_due for store in cluster.stores.values()] == [math.inf] * 2
    cluster.partitioner = Partitioner(before, 2)
    assert fleet.published(cluster.micro_batch([Message("lot/a", b"ok", START + 5)]))["beliefs/e/a"][0]["readings"] == 2


def test_another_number_of_shards_is_refused():
    Pages(store := PageStore(), 8).write()
    with pytest.raises(BeliefstreamError, match="has 8 shards, not 16"):
        Pages(store, 16)


def test_a_long_history_is_not_held_at_once():
    partitioner, opened = Partitioner(parse_config(config_of(LOT)), 1), []
    messages = [Message("lot/a", b"ok", START + n) for n in range(5000)]
    blocks = [(messages[at : at + 50], np.arange(at, at + 50)) for at in range(0, 5000, 50)]
    packed = (opened.append(1) or batch["block"][0].as_py() for batch in pack(partitioner, blocks, Remarks()))
    assert next(in_order(packed, Remarks()))[0] == messages[0]
    assert len(opened) == 2


@pytest.mark.parametrize("size", [5, 1000])
@pytest.mark.parametrize("name", EXAMPLES)
def test_every_feature_of_every_kind_gives_what_one_engine_gives(name, size):
    config, messages = generate(name, "changes", 0, full=True)
    messages = [each for each in messages if not each.topic.endswith("/plan")]  # routes take long to find
    cluster, end = Cluster(config, 3), messages[-1].time + 30
    spread = [each for at in range(0, len(messages), size) for each in cluster.micro_batch(messages[at : at + size])]
    spread += cluster.micro_batch([], end)
    alone = [Engine(config).process(messages, end)]
    assert fleet.published(spread) == fleet.published(alone)
    assert fleet.rejected(spread) == fleet.rejected(alone)


def test_the_checkpoint_of_the_first_release_carries_on():
    """The file has the pages that 0.1.0 wrote, the messages that came next, and the estimates that it gave then."""
    kept = msgspec.msgpack.decode(zlib.decompress(Path(__file__).with_name("checkpoint-0.1.0.msgpack.z").read_bytes()))
    cluster = Cluster(parse_config({"timezone": "UTC", "estimators": kept["estimators"]}), 2)
    cluster.stores |= {shard: PageStore(pages) for shard, pages in kept["shards"].items()}
    messages = [Message(*each) for each in kept["after"]]
    outputs = cluster.micro_batch(messages) + cluster.micro_batch([], messages[-1].time + 5)
    assert not fleet.rejected(outputs)
    assert counted(outputs)["lot", "duplicates"] == 1
    published = fleet.published(outputs)
    for topic, estimate in kept["estimates"].items():
        for key, value in estimate.items():
            assert published[topic][-1][key] == (value if type(value) is int else pytest.approx(value)), topic
