"""What the fault test compares the service with: the same entries, taken by a service to which nothing happens."""

import json
import math
from collections import defaultdict

import msgspec

from stream.store.database import Store
from stream.store.durable_engine import DurableEngine
from stream.store.history.schema import ALWAYS
from stream.store.history.sources import stored_history
from stream.store.journal import Entry
from stream.store.recovery import read_engine
from tests.brokers import wait_for
from tests.support import replay

_HISTORY = [
    "SELECT * FROM segments WHERE estimator = ? ORDER BY entity, epoch, first, start",
    "SELECT entity, time, payload FROM events WHERE estimator = ? ORDER BY 1, 2, 3",
    "SELECT * FROM entities WHERE estimator = ? ORDER BY entity",
]


def keep_every_entry(path):
    """Makes a store that copies each entry, in its own transaction, to a table that no snapshot trims."""
    with Store.writing(path) as store, store.transaction():
        store.database.execute("CREATE TABLE audit (id INTEGER PRIMARY KEY, partition TEXT, entry BLOB)")
        copy = "REPLACE INTO audit VALUES (new.id, new.partition, new.entry)"
        store.database.execute(f"CREATE TRIGGER auditing AFTER INSERT ON journal BEGIN {copy}; END")


def entries_of(path):
    with Store.reading(path) as store:
        rows = store.database.execute("SELECT partition, entry FROM audit ORDER BY id").fetchall()
    return [(partition, msgspec.msgpack.decode(sealed[8:], type=Entry)) for partition, sealed in rows]


def compare_messages(entries, sent):
    """Each message reached the journal once, and in order."""
    journaled, expected = defaultdict(list), defaultdict(list)
    for message in [message for _, entry in entries for message in entry.messages]:
        journaled[message.topic].append(message.payload)
    for topic, payload in sent:
        expected[topic].append((payload if isinstance(payload, str) else json.dumps(payload)).encode())
    for topic in journaled.keys() | expected.keys():
        assert journaled[topic] == expected[topic], f"{topic}: {len(journaled[topic])} of {len(expected[topic])}"


def compare_beliefs(path, estimators, sent):
    """For the estimators that do not depend on time, a replay of the feed as it was sent must do too."""
    expected, found = replay({"estimators": estimators}, sent, finish=False).engine, read_engine(path)
    for name, estimator in expected.estimators.items():
        assert set(found.estimators[name].entities) == set(estimator.entities)
        for entity in estimator.entities:
            ours, theirs = found.estimate(name, entity), expected.estimate(name, entity)
            for key in ("readings", "probability", "success"):
                assert math.isclose(ours.get(key, 0), theirs.get(key, 0), rel_tol=1e-9), (ours, theirs)


def run_undisturbed(config, entries):
    """In one go, with no snapshot. Gives all that it publishes, by topic."""
    published = defaultdict(list)
    with Store.writing(config.store) as store:
        store.database.execute("PRAGMA synchronous = OFF")
        durable = DurableEngine(store, config)
        for name, entry in entries:
            accepted, partition = durable.accept(entry, only=[name]), durable.partitions[name]
            if accepted.rows:
                durable.commit(result := durable.result(partition, partition.apply(partition.queue[0])))
                for each in result.out.publications:
                    published[each.kind, each.topic].append(each.payload)
    return published


def compare_publications(published, client, done):
    for (kind, topic), payloads in published.items():
        if kind == "estimate":
            revisions = [estimate["revision"] for estimate in client.on(topic)]
            assert revisions == sorted(revisions), topic
        elif kind in ("segment", "event"):
            seen, expected = client.seen[topic], list(dict.fromkeys(payloads))
            wait_for(lambda seen=seen, expected=expected: expected[-1] in seen, what=f"the last on {topic}")
            assert list(dict.fromkeys(seen)) == expected, topic
            done.update({f"{kind}s": len(payloads), f"{kind}s repeated": len(seen) - len(payloads)})


def compare_stores(config, undisturbed):
    """The estimates, byte for byte, and history."""
    ours, theirs = read_engine(config.store), read_engine(undisturbed.store)
    for name, estimator in theirs.estimators.items():
        for entity in estimator.entities:
            assert ours.estimate(name, entity) == theirs.estimate(name, entity), (name, entity)
    with stored_history(config) as ours, stored_history(undisturbed) as theirs:
        for name in undisturbed.estimators:
            for query in _HISTORY:
                found, expected = (each.database.execute(query, (name,)).fetchall() for each in (ours, theirs))
                assert found == expected, (query, name, sorted(set(found) ^ set(expected), key=str)[:4])
            for kind in ("readings", "estimates"):
                found, expected = (_detail(each, name, kind) for each in (ours, theirs))
                assert found == expected, (name, kind, len(found), len(expected))


def _detail(reader, estimator, kind):
    blocks = [block for block, _ in reader.blocks(estimator, kind, 0, ALWAYS)]
    rows = (zip(block.entity.tolist(), block.time.tolist(), strict=True) for block in blocks)
    return sorted((block.names[entity], time) for block, own in zip(blocks, rows, strict=True) for entity, time in own)
