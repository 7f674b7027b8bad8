"""Routes are planned beside the message loop."""

import threading

import orjson

from stream.estimators.search.maps import planning
from tests.brokers import PATIENCE, wait_for

FIELD = {
    "kind": "search",
    "grid": {"x": [-30, 30], "y": [-30, 30], "cell": 1},
    "sensors": {"sonar": {"topic": "sonar", "radial": {"p0": 0.5, "decay": 0.5}}},
    "views": False,
}
LOOK = ("sonar", '{"x": 0, "y": 0}')
PLAN = ("beliefs/_command/field/main/plan", '{"start": {"x": 0, "y": 0}, "distance": 30, "width": 2}')
ROUTES = "beliefs/field/main/routes"


def test_a_plan_holds_up_neither_messages_nor_a_stop(mosquitto, client, start, monkeypatch):
    began, released = threading.Event(), threading.Event()

    def endless(*_):
        began.set()
        released.wait()
        return planning.Plan([])

    monkeypatch.setattr(planning, "plan_routes", endless)
    client.watch("beliefs/field/main")
    running = start(mosquitto, {"field": FIELD})
    try:
        client.send([PLAN])
        assert began.wait(PATIENCE)
        client.send([LOOK])
        assert client.estimate("beliefs/field/main", 1)["success"] > 0
        running.stop()
        assert not running.thread.is_alive()
    finally:
        released.set()


def test_a_reset_clears_the_retained_routes(mosquitto, client, start, monkeypatch):
    monkeypatch.setattr(planning, "plan_routes", lambda *_: planning.Plan([]))
    client.watch(ROUTES)
    start(mosquitto, {"field": FIELD})
    client.send([PLAN])
    wait_for(lambda: client.seen[ROUTES])
    client.send([("beliefs/_command/field/main/reset", "")])
    wait_for(lambda: len(client.seen[ROUTES]) == 2)
    assert orjson.loads(client.seen[ROUTES][0])["type"] == "FeatureCollection" and client.seen[ROUTES][1] == b""
