"""Is the published `success` the share of targets that are really found?

Searchers follow the published routes and send noisy fixes. The truth is worked out apart from the estimator: targets
are points, drawn by the simulator, and each is seen or not by the lateral range curve at its own distance from the
true track. Until a find, what the searchers do does not depend on where the target is, so one set of tracks serves
many searches. Each sonar search is run by itself.
"""

import argparse
import math
from dataclasses import replace

import numpy as np
import orjson

import stream
from simulators.sonar import Sonar
from simulators.walker import LostWalker, Walker
from stream.cli.playing import START, as_bytes
from stream.recordings.replay import run_routes

SEARCHES = 500
_MOST_ERRORS = 3.3


def deliver(engine, listener, sent, now):
    output = run_routes(engine.process([stream.Message(each.topic, as_bytes(each), now) for each in sent], tick=now))
    assert not output.rejections, output.rejections[0]
    for publication in output.publications:
        listener(publication.topic, orjson.loads(publication.payload))


def sweep(scenario, hunt_class, curve, seconds, targets, seed):
    """The published success after a search that finds nothing, and which of the targets its tracks would have seen."""
    settings = stream.load_config(scenario.config_file()).portable()
    for sensor in settings["estimators"][scenario.name]["sensors"].values():
        sensor["sweep"]["curve"] = curve
    engine = stream.Engine(stream.parse_config(settings, scenario.config_file().parent))
    hunt = hunt_class(np.random.default_rng(seed), scenario.name, "lost", targets)
    hunt.units = tuple(replace(unit, curve=curve) for unit in hunt.units)
    for elapsed in np.arange(0, seconds, scenario.interval).tolist():
        sent = hunt.step(scenario.interval if elapsed else 0)
        deliver(
            engine, lambda topic, payload: hunt.hear(topic.partition("/lost")[2][1:], payload), sent, START + elapsed
        )
    return engine.estimate(scenario.name, "lost")["success"], hunt.seen


def sonar(searches, steps, seed):
    """The published success of the searches that found nothing in so many steps, and which did find their wreck."""
    scenario = Sonar(np.random.default_rng(seed), searches)
    engine = stream.Engine(stream.load_config(scenario.config_file()))
    for step in range(steps):
        deliver(engine, scenario.hear, scenario.step(step * scenario.interval), START + step * scenario.interval)
    unfound = [hunt.estimate["success"] for hunt in scenario.hunts.values() if not hunt.found]
    return float(np.mean(unfound)), np.array([hunt.found for hunt in scenario.hunts.values()])


def row(name, published, found, many=None):
    error = math.sqrt(published * (1 - published) / len(found))
    agrees = abs(found.mean() - published) <= _MOST_ERRORS * error
    closer = "" if many is None else f"{many.mean():.3f} ± {many.std() / math.sqrt(len(many)):.3f} of {len(many):,}"
    print(f"| {name} | {published:.3f} | {found.mean():.3f} ± {error:.3f} | {closer} |", flush=True)
    return agrees


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    runs, targets = (1, 1000) if parser.parse_args().quick else (2, 10_000)
    print(f"| search | published `success` | share found of {SEARCHES} | share found of more |\n|---|---|---|---|")
    agreed = [row("sonar, 26 steps", *sonar(SEARCHES, 26, 0))]
    for scenario, hunt_class, curve in [
        (Walker, LostWalker, "exponential"),
        (Walker, LostWalker, "inverse_cube"),
        (Walker, LostWalker, "definite"),
    ]:
        published, seen = zip(
            *(sweep(scenario, hunt_class, curve, 3600, targets, seed) for seed in range(runs)), strict=True
        )
        few = np.concatenate([each[: SEARCHES // runs] for each in seen])
        agreed.append(row(f"{scenario.name}, an hour, {curve}", np.mean(published), few, np.concatenate(seen)))
    if not all(agreed):
        raise SystemExit("a share found is beyond sampling error")


if __name__ == "__main__":
    main()
