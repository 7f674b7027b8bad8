from contextlib import AsyncExitStack

from stream.integrations.home_assistant.announcer import announce
from tests.brokers import wait_for
from tests.examples import DOOR, OVEN


def announcing(start, broker, estimators):
    """The stack must be held, or the announcer would end with it."""
    stack = AsyncExitStack()
    running = start(broker, estimators, home_assistant=True)
    running.call(lambda service: stack.enter_async_context(announce(service)))
    return running, stack


def door(name, state="on"):
    return f"ha/binary_sensor/{name}/state", state


def test_the_entities_that_an_earlier_loop_made_are_neither_fed_nor_announced(mosquitto, client, start):
    client.watch("beliefs/door/+", "beliefs/_home_assistant/door/+")
    names = "front", "door_front", "door_door_front"
    earlier = start(mosquitto, {"door": DOOR})
    client.send(list(map(door, names)))
    client.estimate("beliefs/door/door_door_front")
    earlier.stop()
    for readings in 2, 3:  # The second time, the ids come from the store.
        running, stack = announcing(start, mosquitto, {"door": DOOR})
        client.send([door("door_door_door_front"), *map(door, names[1:]), door("back"), door("door_back")])
        client.send([door("front")])
        client.estimate("beliefs/door/front", readings)
        assert client.estimate("beliefs/door/door_front")["readings"] == 1
        assert client.estimate("beliefs/door/door_back", readings - 1)
        assert "door_door_door_front" not in running.service.engine.estimators["door"].entities
        running.call(lambda _, stack=stack: stack.aclose())
        running.stop()
    shown = {topic.rpartition("/")[2] for topic in list(client.seen) if "_home_assistant" in topic}
    assert shown == {"front", "back", "door_back"}


def test_an_estimator_that_is_stopped_becomes_unavailable(mosquitto, client, start, monkeypatch):
    client.watch(topic := "beliefs/_home_assistant/oven/a")
    running, stack = announcing(start, mosquitto, {"oven": OVEN | {"step": "1s"}})
    client.send([("oven/a", 3)])
    wait_for(lambda: client.on(topic))
    monkeypatch.setattr(type(running.service.engine.estimators["oven"]), "advance", lambda *_: 1 / 0)
    wait_for(lambda: client.on(topic)[-1].get("stale"))
    assert running.service.engine.stopped == ["oven"]
    running.call(lambda _: stack.aclose())
