import asyncio
from contextlib import asynccontextmanager

from stream.config.broker import Broker
from stream.integrations.spark.downtime import Downtime
from stream.integrations.spark.log import LogReader
from stream.integrations.spark.partitioner import CAUGHT_UP, DOWNTIME
from stream.recorder.folder import Folder
from stream.recorder.record import record_to_folder
from tests.brokers import wait_for
from tests.integrations.spark.test_log import rows


@asynccontextmanager
async def recording(broker, path):
    with Folder.writing(path) as folder:
        observer = Downtime("beliefs", folder)
        work = record_to_folder(
            Broker.parse(broker.url), "beliefs", ["lot/+"], folder, 60, lambda: None, observer=observer
        )
        task = asyncio.create_task(work)
        yield
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)


async def test_the_brokers_backlog_lies_between_the_marks(mosquitto, client, tmp_path):
    reader = LogReader(path := tmp_path / "log")

    def logged():
        found = rows(reader, start := reader.initialOffset(), reader.latestOffset(start, None))
        return [row["payload"] for row in found if row["payload"] and "/_sync/" not in row["topic"]]

    async with recording(mosquitto, path):
        await asyncio.to_thread(wait_for, lambda: CAUGHT_UP in logged())
    client.send([("lot/a", "ok")] * 3000)
    async with recording(mosquitto, path):
        await asyncio.to_thread(wait_for, lambda: logged().count(CAUGHT_UP) == 2)
        mosquitto.stop()
        await asyncio.to_thread(wait_for, lambda: logged()[-1] == DOWNTIME)
    assert logged() == [
        DOWNTIME,
        DOWNTIME,
        CAUGHT_UP,
        DOWNTIME,
        DOWNTIME,
        DOWNTIME,
        *[b"ok"] * 3000,
        CAUGHT_UP,
        DOWNTIME,
    ]
