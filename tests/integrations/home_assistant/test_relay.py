import orjson

from stream.integrations.home_assistant.relay import EventRelay

STARTED, FINISHED = b'{"event":"started"}', b'{"event":"finished"}'


def due(relay, now):
    return [(topic, orjson.loads(payload)["event_type"]) for topic, payload in relay.take_due(now)]


def test_only_a_new_devices_events_wait_and_they_keep_their_order():
    relay = EventRelay()
    relay.device_added("new", 0)
    for topic, event in ("new", STARTED), ("old", STARTED), ("new", FINISHED):
        relay.add(topic, event, 0)
    assert due(relay, 1) == [("old", "started")]
    assert due(relay, 20) == [("new", "started"), ("new", "finished")]
    assert due(relay, 21) == []


def test_events_wait_while_home_assistant_is_away_but_not_until_they_are_old():
    relay = EventRelay()
    relay.status_heard(online=False)
    relay.add("a", STARTED, 0)
    relay.add("a", FINISHED, 3000)
    assert due(relay, 3001) == []
    relay.status_heard(online=True)
    assert due(relay, 4000) == [("a", "finished")]


def test_a_birth_that_was_missed_does_not_hold_events_for_ever():
    relay = EventRelay()
    relay.status_heard(online=False)
    relay.reconnected(100)
    relay.add("a", STARTED, 100)
    assert (due(relay, 101), due(relay, 120)) == ([], [("a", "started")])
