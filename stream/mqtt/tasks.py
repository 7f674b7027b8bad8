"""Tasks that end together."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from stream.errors import BrokerError


async def together(*work: Coroutine[Any, Any, Any]) -> list[Any]:
    """The first failure cancels the rest, and is raised as itself. A lost connection does not hide another error."""
    tasks = [asyncio.create_task(each) for each in work]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        for task in tasks:
            task.cancel()
        results = await asyncio.gather(*tasks, return_exceptions=True)
    if errors := [result for result in results if isinstance(result, Exception)]:
        raise min(errors, key=lambda error: isinstance(error, BrokerError))
    return results
