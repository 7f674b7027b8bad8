"""What the README's config asks of a small machine: its first start with nothing compiled, idle memory, and disk."""

import asyncio
import os
import time
from importlib import metadata
from importlib.util import cache_from_source
from pathlib import Path
from unittest.mock import patch

import psutil
from packaging.requirements import Requirement
from ruamel.yaml import YAML

import stream
from benchmarks.harness import options, print_table, readme_config
from benchmarks.rig import rig

ESTIMATORS = YAML(typ="safe").load(readme_config())["estimators"]


async def first_estimate(setup, entity):
    """Seconds from launch."""
    await setup.link.listen([topic := f"beliefs/appliance/{entity}"])
    began = time.perf_counter()
    await setup.start_service(ESTIMATORS)
    await setup.send([(f"plug/{entity}", b'{"power": 2}')])
    await setup.answer(topic)
    return time.perf_counter() - began


async def memory(setup):
    """The rest of what is resident is libraries' code, which the system may drop and read again."""
    await asyncio.sleep(2)
    used = psutil.Process(setup.process.pid).memory_info()
    return f"{used.rss / 1e6:.0f} MB, of which {(used.rss - getattr(used, 'shared', 0)) / 1e6:.0f} MB is not files"


def installed_size():
    """Of beliefstream and all that it needs with no extras: without bytecode, and with what there is of it."""
    files, seen, waiting = set(Path(stream.__file__).parent.rglob("*.py")), set(), [("beliefstream", "")]
    while waiting:
        name, extra = wanted = waiting.pop()
        if wanted not in seen:
            seen.add(wanted)
            package = metadata.distribution(name)
            files.update(Path(file.locate()) for file in package.files)
            for each in map(Requirement, package.requires or ()):
                if not each.marker or each.marker.evaluate({"extra": extra}):
                    waiting += [(each.name, extra) for extra in ("", *each.extras)]
    files = {file for file in files if file.suffix != ".pyc"}
    bytecode = {Path(cache_from_source(file)) for file in files if file.suffix == ".py"}
    bare, more = (sum(file.stat().st_size for file in each if file.is_file()) / 1e6 for each in (files, bytecode))
    return f"{bare:.0f} MB, and {bare + more:.0f} MB with bytecode"


async def main(quick):
    async with rig() as setup:
        with patch.dict(os.environ, {} if quick else {"NUMBA_CACHE_DIR": str(setup.folder / "cache")}):
            rows = [["first estimate, with nothing compiled", f"{await first_estimate(setup, 'a'):.1f} s"]]
            rows.append(["idle after that start", await memory(setup)])
            setup.kill()
            rows.append(["first estimate, at any later start", f"{await first_estimate(setup, 'b'):.1f} s"])
            rows.append(["idle", await memory(setup)])
    print_table(["the README's config", "takes"], [*rows, ["installed", installed_size()]])


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
