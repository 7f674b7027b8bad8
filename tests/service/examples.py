"""An estimator of each kind, and a feed for them."""

import random

DICE = {
    "kind": "posterior",
    "topic": "dice/{entity}",
    "evidence": "each",
    "states": ["fair", "loaded"],
    "inputs": {"roll": {"categorical": {"fair": {"six": 0.2, "other": 0.8}, "loaded": {"six": 0.4, "other": 0.6}}}},
}
PUMPS = {
    "kind": "hmm",
    "topic": "pumps/{entity}",
    "states": ["quiet", "loud"],
    "transitions": {"quiet": {"quiet": 0.9, "loud": 0.1}, "loud": {"quiet": 0.2, "loud": 0.8}},
    "inputs": {"noise": {"gaussian": {"quiet": {"mean": 0, "sd": 1}, "loud": {"mean": 3, "sd": 1}}}},
}
BUOY = {
    "kind": "search",
    "grid": {"x": [-10, 10], "y": [-10, 10], "cell": 1},
    "prior": {"gaussian": {"x": 0, "y": 0, "sigma": 4}},
    "sensors": {"sonar": {"topic": "sonar/{searcher}", "radial": {"p0": 0.05, "decay": 0.7}}},
}
ALL_KINDS = {"dice": DICE | {"id": "n"}, "pumps": PUMPS, "buoy": BUOY}


def odds_loaded(sixes, others=0):
    odds = 2**sixes * 0.75**others
    return odds / (1 + odds)


def mixed_feed(seed):
    """Endless. Pumps and looks have no ids and few values, so that real repeats abound. Dice are often sent twice."""
    rng, number = random.Random(seed), 0
    while True:
        number += 1
        yield f"pumps/p{rng.randrange(5)}", rng.choice(["0", "0", "3"])
        if number % 3 == 0:
            roll = f"dice/d{rng.randrange(3)}", {"roll": rng.choice(["six", "other", "other"]), "n": number}
            yield from [roll] * rng.choice([1, 1, 2])
        if number % 100 == 0:
            yield "sonar/boat", {"x": rng.randrange(-2, 3), "y": 0}
