"""The page in Chromium: against the live demo, and against a service whose messages the test chooses."""

import io
import math
import os
import re
import shutil
import socket
import subprocess
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode, urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from pyproj import Geod

from tests.brokers import PATIENCE, Client, Embedded, ServiceProcess, accepts, free_port, wait_for
from tests.dashboard.site import ESTIMATORS, TOKEN

HOSTILE = "<img src=x onerror=alert(1)>&lt;%{y}"
PHONE = {"width": 375, "height": 740}


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """It fails the test if the page logs an error or a warning, opens a dialog, or asks another machine."""
    context = browser.new_context(http_credentials={"username": "anyone", "password": TOKEN}, timezone_id="Asia/Tokyo")
    page = context.new_page()
    page.set_default_timeout(1000 * PATIENCE)
    page.faults = []
    page.on("console", lambda message: page.faults.append(message.text))
    page.on("pageerror", lambda error: page.faults.append(error.stack))
    page.on("dialog", lambda dialog: page.faults.append(dialog.message))
    page.on("request", lambda sent: urlsplit(sent.url).hostname in ("127.0.0.1", None) or page.faults.append(sent.url))
    yield page
    faults = list(page.faults)
    context.close()
    assert faults == []


def entity(url, estimator, name):
    return f"{url}#/entity?{urlencode({'estimator': estimator, 'entity': name})}"


def figure(page, label):
    return page.locator(".figures > div", has=page.get_by_text(label, exact=True)).locator("dd")


def trace(page, name):
    """Waits until a chart has drawn a trace of that name."""
    find = "name => [...document.querySelectorAll('.chart')].flatMap(c => c.data ?? []).find(t => t.name === name)"
    return poll(page, find, name)


def poll(page, script, argument=None):
    # Playwright's own wait_for_function evaluates text, which the page's security policy forbids.
    return wait_for(lambda: page.wait_for_timeout(50) or page.evaluate(script, argument), what=script)


def map_range(page):
    return poll(page, "() => document.querySelector('.map .chart')?.layout?.xaxis.range")


class TestDemo:
    @pytest.fixture(scope="class")
    @classmethod
    def demo(cls, browser):
        command = [sys.executable, "-m", "stream", "demo", "berries", "coins", "walker", "--port", "0", "--no-browser"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            try:
                yield re.search(r"http://\S+", process.stdout.readline())[0]
            finally:
                process.terminate()
                process.communicate()

    def test_each_view_shows_the_estimate_beside_the_truth(self, page, demo):
        page.goto(demo)
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.locator(".card:has(.main-svg)")).to_have_count(3)
        expect(page.locator("[data-estimator=berries]")).to_contain_text("Truth: ")
        expect(figure(page, "Broker")).to_have_text("Connected")

        page.locator("[data-estimator=berries] h2 a").click()
        expect(page.locator(".chart")).to_contain_text("decides at 99%")
        expect(page.get_by_role("region", name="Why")).to_contain_text("colour")
        expect(figure(page, "Truth")).to_have_text(re.compile("lake|bog|ridge"))
        expect(figure(page, "Readings")).not_to_have_text(figure(page, "Readings").inner_text())

        page.go_back()
        page.locator("[data-estimator=coins] h2 a").click()
        assert trace(page, "undecided")["marker"]["pattern"]["shape"] == "/"
        assert not trace(page, "settled")["marker"].get("pattern")
        assert trace(page, "true")["x"]

        page.go_back()
        page.locator("[data-estimator=walker] h2 a").click()
        for layer in ("Truth", "Swept", "Regions", "Planned routes", "Suggested cells", "Searchers"):
            assert trace(page, layer)["x"]
            expect(page.locator(".key")).to_contain_text(layer)
        expect(page.locator(".scale")).to_have_text(re.compile(r"\d+ k?m"))
        expect(page.get_by_role("region", name="Success").locator(".scatterlayer path").first).to_be_attached()

        page.get_by_role("link", name="Problems").click()
        expect(page.get_by_role("region", name="Rejected messages")).to_be_visible()

    def test_every_view_fits_a_phone_in_the_dark(self, page, demo):
        page.set_viewport_size(PHONE)
        page.emulate_media(color_scheme="dark")
        names = {"berries": "basket-1", "coins": "table-1", "walker": "walker-1"}
        views = {
            entity(demo, *each): f"h1:has-text('{each[1]}') >> xpath=/../.. >> .main-svg" for each in names.items()
        }
        for url, drawn in ({demo: ".card .main-svg", f"{demo}#/entities": "h1:text('Entities')"} | views).items():
            page.goto(url)
            expect(page.locator(drawn).first).to_be_attached()
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        page.get_by_label("Switch between light and dark").click()
        page.reload()
        expect(page.locator("html")).to_have_attribute("data-theme", "light")


def test_a_service_without_its_broker_says_so_and_can_be_paused(page, tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        port, address = free_port(), f"127.0.0.1:{deaf.getsockname()[1]}"
        config = {"broker": f"mqtt://me:hunter2@{address}", "dashboard": port, "estimators": {"lot": ESTIMATORS["lot"]}}
        with ServiceProcess(tmp_path, config, wait=False):
            wait_for(lambda: accepts(port), what="the dashboard")
            page.goto(f"http://127.0.0.1:{port}/")
            expect(page.get_by_role("alert")).to_contain_text(f"Not connected to the broker at mqtt://{address}")
            expect(page.locator(".card")).to_contain_text("No readings yet")
            assert "hunter2" not in page.content()
            page.get_by_label("Pause updates").click()
            expect(page.get_by_role("status")).to_have_text("Paused")
        page.wait_for_timeout(200)
        expect(page.get_by_role("status")).to_have_text("Paused")  # It had hung up, so it lost nothing.


class _Tiles(BaseHTTPRequestHandler):
    def do_GET(self):
        picture = io.BytesIO()
        Image.new("RGB", (256, 256), "white").save(picture, "png")
        self.server.asked.append(self.path)
        self.send_response(200)
        self.send_header("Access-Control-Allow-Origin", "*")
        self.end_headers()
        self.wfile.write(picture.getvalue())

    def log_message(self, *_):
        pass


class TestService:
    @pytest.fixture(scope="class")
    @classmethod
    def site(cls, browser, tmp_path_factory):
        port = free_port()
        with (
            Embedded() as broker,
            ThreadingHTTPServer(("127.0.0.1", 0), _Tiles) as tiles,
            Client(broker.port) as client,
        ):
            tiles.asked = []
            threading.Thread(target=tiles.serve_forever, daemon=True).start()
            background = {"url": f"http://127.0.0.1:{tiles.server_port}/{{z}}/{{x}}/{{y}}", "attribution": "© Nobody"}
            rows = {HOSTILE: {HOSTILE: 0.9, "b": 0.1}, "plain": {HOSTILE: 0.1, "b": 0.9}}
            odd = ESTIMATORS["lot"] | {"topic": "odd/{entity}", "states": list(rows), "description": HOSTILE}
            config = {
                "broker": {"url": broker.url, "protocol": "3.1.1"},
                "dashboard": {"address": port, "token": TOKEN, "tiles": background},
                "estimators": ESTIMATORS | {"odd": odd | {"inputs": {HOSTILE: {"categorical": rows}}}},
            }
            with ServiceProcess(tmp_path_factory.mktemp("site"), config) as site:
                site.url, site.send, site.tiles = f"http://127.0.0.1:{port}/", client.send, tiles
                yield site
            tiles.shutdown()

    def test_names_and_payloads_stay_text(self, page, site):
        site.send([(f"odd/{HOSTILE}", HOSTILE), (f"pump/{HOSTILE}", "<script>alert(2)</script>")])
        page.goto(f"{site.url}#/?estimator=odd")
        expect(page.locator("[data-estimator=odd] h2")).to_have_text(HOSTILE)
        page.locator("table").get_by_role("link", name=HOSTILE).click()
        expect(page.locator("h1")).to_have_text(f"odd / {HOSTILE}")
        expect(figure(page, "State")).to_have_text(HOSTILE)
        expect(page.locator(".annotation-text").first).to_have_text(f"Readings of {HOSTILE}"[:39] + "…")
        page.get_by_role("link", name="Problems").click()
        rejected = page.get_by_role("region", name="Rejected messages")
        expect(rejected).to_contain_text("<script>alert(2)</script>")
        expect(rejected).to_contain_text("is not a number")
        expect(page.locator("main img, main script")).to_have_count(0)

    def test_empty_states_and_quiet_inputs(self, page, site):
        page.goto(entity(site.url, "door", "front"))
        expect(page.locator(".empty")).to_contain_text("door/{entity}/gap")
        site.send([("door/front/gap", 0), ("door/front/status", "offline")])
        expect(page.get_by_role("region", name="Why")).to_contain_text("offline")
        page.get_by_role("link", name="Problems").click()
        quiet = page.get_by_role("region", name="Quiet inputs")
        expect(quiet.get_by_role("row").filter(has_text="draught")).to_contain_text("Never heard")
        expect(quiet.get_by_role("row").filter(has_text="door / front")).to_contain_text("offline")
        page.goto(entity(site.url, "doors", "front"))
        expect(page.locator(".empty")).to_contain_text("did you mean 'door'?")
        page.faults[:] = [fault for fault in page.faults if "404" not in fault]

    def test_the_list_by_keyboard(self, page, site):
        site.send([(f"lot/crate-{n:02}", "ok") for n in range(60)])
        page.goto(f"{site.url}#/entities?estimator=lot&sort=name")
        expect(page.locator(".pager")).to_contain_text("Page 1 of 3")
        page.get_by_role("button", name="Next").press("Enter")
        expect(page.locator("tbody a").first).to_have_text("crate-25")
        page.keyboard.press("/")
        page.keyboard.type("TE-4")
        expect(page.locator("tbody a")).to_have_count(10)
        expect(page.get_by_role("searchbox")).to_be_focused()
        for key in ("Tab", "Tab", "Tab", "Enter"):
            page.keyboard.press(key)
        expect(page.locator("h1")).to_have_text("lot / crate-40")

    def test_a_map_with_a_gap_a_contact_and_tiles(self, page, site):
        start = time.time() - 1000
        fixes = [(0, 0), (30, 1), (60, 2), (600, 5), (630, 6)]
        site.send([("team/ann", {"lat": 46 + step / 2000, "lon": 14, "time": start + at}) for at, step in fixes])
        site.send([("team/bo", {"lat": 46.001, "lon": 14.002, "detected": True})])
        page.goto(entity(site.url, "hiker", "main"))
        assert trace(page, "Contacts")["x"] == [pytest.approx(155, abs=1)]
        assert trace(page, "Not swept")["line"]["dash"]
        assert not trace(page, "Swept")["line"].get("dash")
        expect(page.locator(".credit")).to_have_text("© Nobody")

        wait_for(lambda: page.wait_for_timeout(50) or site.tiles.asked, what="a tile")
        tile = page.evaluate("document.querySelector('.map .chart').layout.images[0]")
        zoom, column, row = map(int, tile["source"].split("/")[-3:])
        lon, lat = 360 * column / 2**zoom - 180, math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * row / 2**zoom))))
        bearing, _, metres = Geod(ellps="WGS84").inv(14, 46, lon, lat)
        corner = metres * math.sin(math.radians(bearing)), metres * math.cos(math.radians(bearing))
        assert (tile["x"], tile["y"]) == pytest.approx(corner, abs=1)

        left, right = map_range(page)
        page.get_by_role("application").press("+")
        expect(page).to_have_url(re.compile("box="))
        zoomed = map_range(page)
        assert zoomed[1] - zoomed[0] == pytest.approx((right - left) * 2 / 3)
        frame = page.get_by_role("application").bounding_box()
        page.mouse.move(frame["x"] + 300, frame["y"] + 100)
        page.mouse.down()
        page.mouse.move(frame["x"] + 200, frame["y"] + 100, steps=3)
        page.mouse.up()
        page.get_by_label("Switch between light and dark").click()  # A redraw must leave it where it was put.
        assert map_range(page)[0] - zoomed[0] == pytest.approx(100 * (zoomed[1] - zoomed[0]) / frame["width"], rel=0.05)

    def test_history_survives_a_reload_and_the_page_a_restart(self, page, site):
        site.send([("pump/p", value) for value in (1000, 1000, 9000, 9000)])
        page.goto(entity(site.url, "pump", "p"))
        expect(figure(page, "Readings")).to_have_text("4")
        page.reload()
        assert poll(page, "() => document.querySelector('.chart')?.data?.[0].y") == [1, 1, 9, 9]

        site.stop()
        expect(page.get_by_role("status")).to_have_text("Disconnected")
        expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
        site.start()
        site.send([("pump/p", 9000)])
        expect(figure(page, "Readings")).to_have_text("5")
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.get_by_role("alert")).to_be_empty()
        page.faults[:] = [fault for fault in page.faults if "net::ERR_" not in fault]
