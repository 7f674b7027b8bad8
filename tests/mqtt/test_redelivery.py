"""The record of redeliveries, against the habits of brokers that the tests cannot start."""

import random

import pytest

from stream import Message
from stream.mqtt.codec import Batch
from stream.mqtt.redelivery import Redeliveries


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
    record.resume(True)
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
    record.resume(True)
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
    record = after([1, 2, 3])
    record.resume(False)
    sifted = take(record, [1, 2])
    assert len(sifted.fresh) == 2 and not sifted.rolled_back and record.whole().ids == [1, 2]


def test_a_broker_that_denies_its_session_and_resends():
    record = after([5, 6, 7])
    record.resume(False)
    sifted = take(record, [6, 7, 9], resent=True)
    assert (sifted.fresh.packet_ids, sifted.dropped) == ([9], 0)


def test_a_gap_means_nothing_where_ids_start_at_random():
    record = Redeliveries()
    record.resume(False)
    take(record, [12_250, 12_251])
    record.resume(True)
    assert take(record, [12_252, 61_801, 61_802, 61_000]).dropped == 0 and not record.whole().reuses_ids


def test_real_repeats_on_a_broker_that_renumbers_all_count():
    record = after([1, 2, 3])
    for _ in range(3):
        sifted = take(record, [1, 2, 3])
        assert (len(sifted.fresh), sifted.rolled_back, sifted.dropped) == (3, False, 0)
        record.resume(True)


def test_identical_resends_on_a_broker_that_renumbers_are_bounded_and_counted():
    record = after([4, 5], confirmed=True)
    take(record, [6, 7])
    record.resume(True)
    sifted = take(record, [1, 2, 3], resent=True)
    assert (len(sifted.fresh), sifted.uncertain) == (1, 2)


class Broker:
    """Holds what is unacknowledged, and numbers and resends it in one of the ways that real brokers do."""

    def __init__(self, habit):
        self.habit, self.held, self.last_id, self.wire, self.overdue = habit, [], 0, [], []

    def send(self, payload, resent=False):
        if self.habit == "reuses" and not self.held:
            self.last_id = 0
        self.last_id = self.last_id % 65_535 + 1
        self.held.append((self.last_id, payload))
        self.wire.append((self.last_id, payload, resent))

    def reconnect(self):
        self.wire, self.overdue = [], list(self.held)
        if self.habit == "renumbers":
            self.held, self.last_id = [], 0
            for _, payload in self.overdue:
                self.send(payload, True)
        elif self.habit == "counts":
            self.time_out()

    def time_out(self):
        if self.habit != "renumbers":
            self.wire += [(*each, True) for each in self.overdue if each in self.held]
        self.overdue = []


@pytest.mark.parametrize("habit", ["counts", "renumbers", "reuses"])
@pytest.mark.parametrize("seed", range(20))
def test_distinct_payloads_count_once_through_any_crashes(habit, seed):
    rng, broker, record, counted, sent = random.Random(seed), Broker(habit), Redeliveries(), [], 0
    record.resume(False)
    for turn in range(300):
        calm = not 1 < turn < 295
        for _ in range(rng.randint(calm, 3)):
            broker.send(b"%d" % (sent := sent + 1))
        if calm or rng.random() < 0.2:
            broker.time_out()
        cut = len(broker.wire) if calm else rng.randint(0, len(broker.wire))
        arrived, broker.wire = broker.wire[:cut], broker.wire[cut:]
        messages = [Message("t", payload, turn / 10) for _, payload, _ in arrived]
        sifted = record.sift(Batch(messages, [each[0] for each in arrived], [each[2] for each in arrived]))
        record.add(sifted.receipts)
        counted += [int(message.payload) for message in sifted.fresh.messages]
        assert (sifted.dropped, sifted.rolled_back, sifted.uncertain) == (0, False, 0)
        crash = not calm and rng.random() < 0.3
        acknowledged = {each[:2] for each in arrived[: rng.randint(0, cut) if crash else cut]}
        broker.held = [each for each in broker.held if each not in acknowledged]
        if crash:
            saved, record = record.whole(), Redeliveries()
            record.add(saved)
            record.resume(True)
            broker.reconnect()
        elif record.confirmable and rng.random() < 0.5:
            record.confirm(record.recorded)
    assert sorted(counted) == list(range(1, sent + 1))


def test_loss_shows_again_after_a_move_from_a_broker_that_reuses_ids():
    record = after([51], [51], [51, 52], confirmed=True)
    record.resume(False)
    take(record, [1, 2, 3])
    assert take(record, [7, 8]).dropped == 3
