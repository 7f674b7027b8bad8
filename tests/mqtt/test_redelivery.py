"""The record of redeliveries, against the habits of brokers that the tests cannot start."""

import random

import pytest

from stream import Message
from stream.mqtt.redelivery import Receipts, Redeliveries
from stream.mqtt.wire import Batch


def take(record, ids, resent=False, payload=b"on"):
    sifted = record.sift(Batch([Message("door", payload, 0)] * len(ids), list(ids), [resent] * len(ids)))
    record.add(sifted.receipts)
    return sifted


def after(*batches, confirmed=False):
    """The record as a restarted service finds it."""
    before, record = Redeliveries(), Redeliveries()
    for ids in batches:
        take(before, ids)
    if confirmed:
        before.confirm(before.recorded)
    record.add(before.whole())
    record.resume()
    return record


def test_only_the_leading_messages_that_we_have_are_dropped():
    record = after([1, 2, 3], [4, 5])
    assert take(record, [3, 0, 4], resent=True).fresh.packet_ids == [0]
    assert take(record, [5, 6], resent=True).fresh.packet_ids == [6]
    assert take(record, [5], resent=True).fresh.packet_ids == [5]


def test_the_same_id_with_other_content_is_new():
    assert take(after([1, 2]), [2], resent=True, payload=b"off").fresh


def test_a_broker_that_does_not_flag_its_redeliveries():
    assert take(after([1, 2, 3]), [2, 3, 4]).fresh.packet_ids == [4]


def test_one_value_repeated_for_a_whole_round_of_ids_still_counts():
    record = after(range(1, 65_536), range(1, 101), confirmed=True)
    assert take(record, [101, 102], resent=True).fresh.packet_ids == [101, 102]


@pytest.mark.parametrize("first_resent", [10, 65_545, 131_080, 140_000])
def test_a_broker_that_reads_our_acknowledgements_rounds_of_ids_late(first_resent):
    rng = random.Random(1)
    messages = [Message("door", rng.choice([b"on", b"off"]), 0) for _ in range(150_000)]
    feed = Batch(messages, [number % 65_535 + 1 for number in range(150_000)], [True] * 150_000)
    record = Redeliveries()
    record.add(record.sift(feed[:140_000]).receipts)
    record.resume()
    assert sum(len(record.sift(feed[at : at + 5000]).fresh) for at in range(first_resent, 150_000, 5000)) == 10_000


def test_a_broker_that_reuses_an_id_as_soon_as_it_is_free():
    history = [51], [51], [51, 52]
    assert not take(after(*history), [51, 52], resent=True).fresh
    assert take(after(*history), [51]).fresh
    assert take(after(*history, confirmed=True), [51], resent=True).fresh
    assert take(after(*history), [60]).dropped == 0


def test_a_gap_is_loss_and_the_wrap_is_not():
    record = after([65_533])
    assert take(record, [65_534, 65_535, 1]).dropped == 0
    assert take(record, [5, 6, 9]).dropped == 5


def test_ids_in_no_order_say_nothing_about_loss():
    assert take(after([9000, 41_000]), [50_000, 17]).dropped == 0


def test_a_broker_that_rolled_back_sends_new_readings_under_old_ids():
    sifted = take(after(range(1, 100), confirmed=True), [40, 41])
    assert sifted.rolled_back and len(sifted.fresh) == 2 and not sifted.receipts.reuses_ids


def test_a_new_session_voids_the_record():
    record = after([1, 2])
    record.add(Receipts(new_session=True))
    record.resume()
    sifted = take(record, [1, 2], resent=True)
    assert len(sifted.fresh) == 2 and not sifted.rolled_back
