"""What the service writes to disk in a day, for ten washing machines under the README's config.

The service's own committer and store are driven through simulated hours, with no broker. The bytes are those that
Linux sends to the device, so they count whole pages, but not the file system's own journal.
"""

import asyncio
import math
import os
import tempfile
from itertools import count
from unittest.mock import patch

import numpy as np
import orjson
import psutil

from benchmarks.harness import options, print_table, readme_config
from stream import Message, parse_config
from stream.logs import configure_logs
from stream.mqtt.codec import Batch
from stream.service.service import Service
from stream.store.journal import Entry

START, HOUR, DAY, ENTITIES = 1_800_000_000, 3600, 86_400, 10


class Simulation:
    """Does what the consumer and the publisher would."""

    def __init__(self, folder):
        self.service = Service(parse_config(readme_config(), folder))
        self.engine, self.durable = self.service.engine, self.service._durable
        self.now, self.packet_ids, self.rng = START, count(), np.random.default_rng(0)

    async def settle(self):
        await self.engine.workers[""].caught_up()
        await self.service._committer.caught_up()
        for row, _ in self.durable.outbox.unsent():
            self.durable.outbox.settle(row)
        if self.durable.outbox.untidy:
            await self.service._committer.commit()

    async def wait(self, until):
        while (due := self.engine.next_due()) <= until:
            self.now = max(due, self.now + 0.02)
            self.engine.tick(self.now)
            await self.settle()
        self.now = max(self.now, until)

    async def send(self, entity):
        """Each machine washes for an hour and a half in every twelve."""
        washing = (self.now + entity * 1.2 * HOUR) % (12 * HOUR) < 1.5 * HOUR
        power = round(self.rng.lognormal(5, 1) % 3000 if washing else self.rng.uniform(0, 2), 1)
        payload = orjson.dumps({"power": power, "energy": 412.7, "current": 0.8, "voltage": 231, "state": "ON"})
        message, record = Message(f"plug/washer{entity}", payload, self.now), self.durable.redeliveries
        batch = Batch([message], [next(self.packet_ids) % 65_535 + 1], [False])
        self.engine.feed(Entry([message], receipts=record.sift(batch).receipts))
        await self.settle()
        record.confirm(record.recorded)
        self.engine.feed(Entry(receipts=record.sift(Batch()).receipts))
        await self.settle()


async def bytes_a_day(hours, apart):
    # Beside the checkout, since the temporary folder may be in memory.
    with tempfile.TemporaryDirectory(prefix=".benchmark-", dir=os.getcwd()) as folder:
        run = Simulation(folder)
        with patch("stream.service.committer.elapsed", lambda: run.now):
            for entity in range(ENTITIES):
                await run.send(entity)
            await run.wait(began := START + HOUR / 2)
            before = psutil.Process().io_counters().write_bytes
            for number in range(int(hours * HOUR / apart * ENTITIES)):
                await run.wait(began + number * apart / ENTITIES)
                await run.send(number % ENTITIES)
            await run.wait(began + hours * HOUR)
            assert len(run.engine.estimators["appliance"].entities) == ENTITIES
            await run.engine.save()
            run.service.close()
        return (psutil.Process().io_counters().write_bytes - before) * DAY / (hours * HOUR)


async def main(quick):
    configure_logs("error")
    cases = [("in silence", 24, math.inf), ("a message from each every 30 s", 0.2 if quick else 6, 30)]
    rows = [[name, f"{await bytes_a_day(hours, apart) / 1e6:.1f} MB"] for name, hours, apart in cases]
    print_table(["10 entities at a 10 s step", "written a day"], rows)


if __name__ == "__main__":
    asyncio.run(main(options(__doc__).parse_args().quick))
