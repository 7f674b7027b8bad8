"""The page in an ordinary Firefox. Playwright cannot drive one, so this speaks WebDriver BiDi."""

import asyncio
import json
import os
import re
import shutil
from contextlib import asynccontextmanager
from itertools import count

import pytest

from stream.dashboard.operators import operator_token, signed
from tests.brokers import PATIENCE


class Firefox:
    def __init__(self, socket):
        self.socket, self.ids, self.errors, self.tab = socket, count(), [], None

    async def send(self, method, **params):
        await self.socket.send_json({"id": (number := next(self.ids)), "method": method, "params": params})
        while (reply := await self.socket.receive_json(timeout=PATIENCE)).get("id") != number:
            self.errors += [reply["params"]["text"]] * (reply["params"]["level"] == "error")
        assert reply["type"] == "success", reply
        return reply["result"]

    async def find(self, selector, text=""):
        """Waits for an element that holds this text, and gives its left, top, width and height."""
        script = f"""JSON.stringify([...document.querySelectorAll({json.dumps(selector)})]
            .find(each => each.textContent.includes({json.dumps(text)}))?.getBoundingClientRect() ?? null)"""
        async with asyncio.timeout(PATIENCE):
            while True:
                done = await self.send("script.evaluate", expression=script, target=self.tab, awaitPromise=False)
                assert self.errors == []
                if box := json.loads(done["result"]["value"]):
                    return box["x"], box["y"], box["width"], box["height"]
                await asyncio.sleep(0.05)

    async def press(self, selector, text="", across=(0.5,)):
        """A click, or a drag through these shares of its width."""
        x, y, width, height = await self.find(selector, text)
        first, *rest = ({"type": "pointerMove", "x": int(x + at * width), "y": int(y + height / 2)} for at in across)
        steps = [first, {"type": "pointerDown", "button": 0}, *rest, {"type": "pointerUp", "button": 0}]
        await self.send("input.performActions", **self.tab, actions=[{"type": "pointer", "id": "m", "actions": steps}])

    async def open(self, url):
        await self.send("browsingContext.navigate", **self.tab, url=url, wait="complete")


@asynccontextmanager
async def firefox(session, profile):
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("firefox is not on PATH")
    arguments = "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"
    process = await asyncio.create_subprocess_exec(program, *arguments, stderr=asyncio.subprocess.PIPE)
    try:
        await asyncio.wait_for(process.stderr.readuntil(b"BiDi listening on "), PATIENCE)
        address = re.match(rb"\S+", await process.stderr.readline())[0].decode()
        async with session.ws_connect(f"{address}/session") as socket:
            browser = Firefox(socket)
            await browser.send("session.new", capabilities={})
            await browser.send("session.subscribe", events=["log.entryAdded"])
            browser.tab = {"context": (await browser.send("browsingContext.create", type="tab"))["context"]}
            await browser.send("browsingContext.setViewport", **browser.tab, viewport={"width": 1300, "height": 1100})
            yield browser
    finally:
        process.terminate()
        await process.wait()


async def test_every_screen_works(site, tmp_path_factory):
    await site.send(*[("pump/p", value) for value in (1000, 1000, 9000, 9000)], ("team/ann", {"lat": 46, "lon": 14}))
    async with firefox(site.session, tmp_path_factory.mktemp("firefox")) as browser:
        await browser.open(f"{site.url}#/?ticket={signed(operator_token(site.service.config), 'ticket')}")
        await browser.find("button", "Sign out")
        await browser.find(".card .pin.searcher")
        for screen, shown in (
            ("Entities", "tbody canvas"),
            ("Alerts", ".empty"),
            ("Totals", ".filters"),
            ("Problems", "td"),
        ):
            await browser.press("nav a", screen)
            await browser.find("h1", screen)
            await browser.find(shown)

        await browser.open(f"{site.url}#/entity?estimator=pump&entity=p")
        await browser.find(".uplot canvas")
        await browser.press(".surface", across=(0.5, 0.6, 0.8))
        await browser.find(".reading", "%")
        await browser.press(".selection button", "Zoom")
        await browser.find("option[value=chosen]")

        await browser.open(f"{site.url}#/entity?estimator=hiker&entity=main")
        await browser.press("button", "Contact")
        await browser.find(".map.picking")
        await browser.press("[role=application]", across=(0.55,))
        await browser.find(".pin.vertex")
        await browser.press("form.acting .primary")
        await browser.find(".items", "Open contact")
