import orjson

from stream.integrations.home_assistant.relay import EventRelay, SavedEvents

STARTED, FINISHED = b'{"event":"started"}', b'{"event":"finished"}'


def due(relay, now):
    return [(topic, orjson.loads(payload)["event_type"]) for topic, payload in relay.take_due(now)]


def test_only_a_new_devices_events_wait_and_they_keep_their_order():
    relay = EventRelay(SavedEvents())
    relay.device_added("new", 0)
    for topic, event in ("new", STARTED), ("old", STARTED), ("new", FINISHED):
        relay.add(topic, event, 0)
    assert due(relay, 1) == [("old", "started")]
    assert due(relay, 20) == [("new", "started"), ("new", "finished")]
    assert due(relay, 21) == []


def test_events_wait_while_home_assistant_is_away_but_not_until_they_are_old():
    relay = EventRelay(SavedEvents())
    relay.status_heard(online=False, now=0)
    relay.add("a", STARTED, 0)
    relay.add("a", FINISHED, 3000)
    assert due(relay, 3001) == []
    relay.status_heard(online=True, now=3500)
    assert due(relay, 4000) == [("a", "finished")]


def test_a_birth_that_was_missed_does_not_hold_events_for_ever():
    relay = EventRelay(SavedEvents())
    relay.status_heard(online=False, now=0)
    relay.reconnected(100)
    relay.add("a", STARTED, 100)
    assert (due(relay, 101), due(relay, 120)) == ([], [("a", "started")])


def test_what_was_sent_as_home_assistant_shut_down_is_sent_again_with_its_number():
    relay = EventRelay(SavedEvents())
    relay.add("a", STARTED, 0)
    relay.take_due(0)
    relay.add("a", FINISHED, 990)
    sent = relay.take_due(990)
    relay.status_heard(online=False, now=1000)
    assert relay.take_due(1500) == []
    relay.status_heard(online=True, now=1500)
    assert relay.take_due(1500) == sent
    assert relay.take_due(1700) == [] and not relay


def test_it_may_have_been_away_since_before_the_start():
    relay = EventRelay(SavedEvents())
    relay.add("a", STARTED, 0)
    assert (due(relay, 0), due(relay, 900)) == ([("a", "started")], [])
    relay.status_heard(online=True, now=1000)
    assert due(relay, 1000) == [("a", "started")]


def test_events_outlast_a_restart_and_numbers_rise_though_the_clock_goes_back():
    relay = EventRelay(SavedEvents())
    relay.add("a", STARTED, 100)
    relay = EventRelay(relay.save())
    relay.add("a", FINISHED, 50)
    assert [orjson.loads(payload)["number"] for _, payload in relay.take_due(50)] == [100_000, 100_001]
