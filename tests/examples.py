"""One small estimator of each kind and timing, with a way to make up messages for it."""

LOT = {
    "kind": "posterior",
    "topic": "lot/{entity}",
    "evidence": "each",
    "states": {"good": 0.7, "bad": 0.3},
    "decide_at": 0.95,
    "inputs": {"part": {"categorical": {"good": {"ok": 0.9, "scrap": 0.1}, "bad": {"ok": 0.6, "scrap": 0.4}}}},
}
ROOM = {
    "kind": "posterior",
    "topic": "room/{entity}",
    "evidence": "latest",
    "states": {"in": 0.3, "out": 0.7},
    "threshold": {"in": 0.6},
    "hysteresis": 0.2,
    "inputs": {
        "motion": {"hold": "4s", "categorical": {"in": {"on": 0.7, "off": 0.3}, "out": {"on": 0.1, "off": 0.9}}},
        "noise": {"hold": "9s", "gaussian": {"in": {"mean": 50, "sd": 10}, "out": {"mean": 35, "sd": 8}}},
    },
}
DOOR = {
    "kind": "posterior",
    "topic": "ha/binary_sensor/{entity}/state",
    "evidence": "latest",
    "states": ["off", "on"],
    "inputs": {"contact": {"categorical": {"on": {"on": 0.9, "off": 0.1}, "off": {"on": 0.1, "off": 0.9}}}},
}
_LOAD = {"gaussian": {"idle": {"mean": 0, "sd": 2}, "warm": {"mean": 3, "sd": 2}, "run": {"mean": 6, "sd": 2}}}
PRESS = {
    "kind": "hmm",
    "topic": "press/{entity}",
    "states": ["idle", "warm", "run"],
    "transitions": {
        "idle": {"idle": 0.8, "warm": 0.2},
        "warm": {"warm": 0.7, "run": 0.3},
        "run": {"run": 0.8, "idle": 0.2},
    },
    "window": 6,
    "inputs": {"load": _LOAD},
}
OVEN = {
    "kind": "hmm",
    "topic": "oven/{entity}",
    "states": ["idle", "warm", "run"],
    "step": "2s",
    "dwell": {"idle": "30s", "warm": {"mean": "12s", "sd": "3s"}, "run": "20s"},
    "next": {"idle": ["warm"], "warm": ["run"], "run": ["idle"]},
    "inputs": {"load": _LOAD | {"hold": "7s", "independent_after": "2s"}},
}
PUMP = {
    "kind": "hmm",
    "topic": "pump/{entity}",
    "states": ["off", "on"],
    "step": "1s",
    "learn": True,
    "alerts": {"odd": {"abnormal": True}},
    "inputs": {"load": {"independent_after": "1s"}},
}
MILL = {
    "kind": "hmm",
    "topic": "mill/{entity}",
    "states": ["off", "idle", "run"],
    "learn": True,
    "cycle": {"rest": ["off", "idle"]},
    "inputs": {"load": {}, "hum": {}},
}
WRECK = {
    "kind": "search",
    "grid": {"x": [-10, 10], "y": [-10, 10], "cell": 1},
    "prior": {"gaussian": {"x": 0, "y": 0, "sigma": 5}},
    "sensors": {"sonar": {"topic": "wreck/{entity}", "radial": {"p0": 0.5, "decay": 0.7}, "false_alarm": 0.01}},
}
RAFT = {
    "kind": "search",
    "grid": {"x": [-20, 20], "y": [-20, 20], "cell": 2},
    "prior": {"gaussian": {"x": 0, "y": 0, "sigma": 8}},
    "motion": {"current": {"east": 0.05, "north": 0.02}, "diffusion": 0.05, "step": "5s", "particles": 100},
    "sensors": {"boat": {"topic": "raft/{entity}", "sweep": {"width": 3, "jitter": 0}}},
}


def _position(rng):
    return {"x": round(rng.uniform(-9, 9), 2), "y": round(rng.uniform(-9, 9), 2)}


def _load(rng):
    return {"load": round(rng.uniform(-2, 8), 2) if rng.random() > 0.05 else None}


def _levels(*levels):
    """Far enough apart to be learned within a short feed."""
    return lambda rng: {"load": (load := rng.choice(levels)) + round(rng.random(), 2), "hum": load * rng.uniform(1, 2)}


def _room(rng):
    return {"motion": rng.choice(["on", "OFF", "unknown"])} if rng.random() < 0.5 else {"noise": rng.randint(25, 60)}


EXAMPLES = {
    "lot": (LOT, lambda rng: rng.choice(["ok", "ok", "scrap"])),
    "room": (ROOM, _room),
    "press": (PRESS, _load),
    "oven": (OVEN, _load),
    "oven-timed": (OVEN | {"time": "at", "lateness": "3s"}, _load),
    "pump": (PUMP, _levels(0, 0, 90)),
    "pump-timed": (PUMP | {"time": "at", "lateness": "3s"}, _levels(0, 0, 90)),
    "mill": (MILL, _levels(0, 40, 100)),
    "wreck": (WRECK, lambda rng: _position(rng) | {"detected": rng.random() < 0.05}),
    "raft": (RAFT, _position),
}


def config_of(estimator, **top):
    return {"estimators": {"e": estimator}, **top}
