"""One durable service for all the browser's tests, a tile server, and a proxy that serves the page under a path."""

import io
import re
import socket
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

from PIL import Image

from tests.brokers import Client, Mosquitto, ServiceProcess, free_port, wait_for
from tests.dashboard.site import ESTIMATORS, TOKEN

HOSTILE = "<img src=x onerror=alert(1)>&lt;%{y}"
OPERATOR = "staple-battery-horse"
PHONE = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}
ADRIFT = int(time.time()) - 3600

_LEVELS = {"running": {"mean": 101325, "sd": 10}, "down": {"mean": 0, "sd": 10}}
_SYMBOLS = {HOSTILE: {HOSTILE: 0.9, "b": 0.1}, "plain": {HOSTILE: 0.1, "b": 0.9}}
MORE = {
    "press": {
        "kind": "hmm",
        "topic": "press/{entity}",
        "time": "t",
        "states": list(_LEVELS),
        "step": "1min",
        "dwell": {"running": "1h", "down": "1h"},
        "cycle": {"rest": "down"},
        "alerts": {"stopped": {"state": "down"}},
        "inputs": {"pressure": {"hold": "20min", "gaussian": _LEVELS}},
    },
    "odd": ESTIMATORS["lot"]
    | {"topic": "odd/{entity}", "states": list(_SYMBOLS), "description": HOSTILE, "decide_at": 0.99}
    | {"inputs": {HOSTILE: {"categorical": _SYMBOLS}}},
    "hiker": ESTIMATORS["hiker"]
    | {"grid": {"lat": 46, "lon": 14, "size": "3km", "cell": "25m"}}
    | {"sensors": {"team": {"topic": "team/{entity}/{searcher}", "sweep": {"width": "40m"}, "false_alarm": 0.01}}},
    "raft": ESTIMATORS["hiker"]
    | {"grid": {"lat": 46, "lon": 14, "size": "3km", "cell": "100m"}, "prior": {"gaussian": {"sigma": "100m"}}}
    | {"sensors": {"boat": {"topic": "boat/{entity}/{searcher}", "sweep": {"width": "40m"}}}}
    | {"motion": {"wind": {"topic": "wind"}, "leeway": {"downwind": 0.01}, "since": ADRIFT, "particles": 200}},
}


class _Quiet(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass


class _Tiles(_Quiet):
    def do_GET(self):
        Image.new("RGB", (256, 256), "white").save(picture := io.BytesIO(), "png")
        self.send_response(200)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(picture.getvalue())


class _Proxy(_Quiet):
    def do_GET(self):
        if not self.path.startswith("/beliefs/"):
            return self.send_error(404)
        head = [f"{self.command} {self.path.removeprefix('/beliefs')} HTTP/1.0"]
        head += [f"{key}: {value}" for key, value in self.headers.items() if key.lower() != "connection"]
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.behind)) as behind:
            behind.sendall("\r\n".join([*head, "", ""]).encode())
            behind.sendall(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            while part := behind.recv(1 << 16):
                self.wfile.write(part)
        return None

    do_POST = do_GET


@contextmanager
def _serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        yield server
        server.shutdown()


@contextmanager
def durable_service(folder):
    port = free_port()
    with (
        Mosquitto(folder) as broker,
        _serving(_Tiles) as tiles,
        _serving(_Proxy) as proxy,
        Client(broker.port) as client,
    ):
        proxy.behind = port
        background = {"url": f"http://127.0.0.1:{tiles.server_port}/{{z}}/{{x}}/{{y}}", "attribution": HOSTILE}
        config = {
            "broker": broker.url,
            "dashboard": {"address": port, "token": TOKEN, "operator_token": OPERATOR, "tiles": background},
            "timezone": "Europe/Helsinki",
            "shifts": {"day": "06:00", "night": "18:00"},
            "estimators": ESTIMATORS | MORE,
        }
        with ServiceProcess(folder, config) as service:
            service.url, service.proxied = f"http://127.0.0.1:{port}/", f"http://127.0.0.1:{proxy.server_port}/beliefs/"
            service.send = client.send
            yield service


def entity(url, estimator, name, **query):
    return f"{url}#/entity?{urlencode({'estimator': estimator, 'entity': name} | query)}"


def figure(page, label):
    return page.locator(".figures > div", has=page.get_by_text(label, exact=True)).locator("dd")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def until(page, condition):
    """Playwright hears from the browser only while it is called."""
    return wait_for(lambda: page.wait_for_timeout(50) or condition())


def stall(page, address):
    """Leaves requests unanswered, as a lost network does. Gives those that wait, which the test may then let go."""
    waiting = []
    page.route(re.compile(address), lambda route: waiting.append(route))
    return waiting


def set_hidden(page, hidden):
    page.evaluate(
        """value => {
            Object.defineProperty(document, "hidden", {value, configurable: true});
            document.dispatchEvent(new Event("visibilitychange"));
            return new Promise(done => requestAnimationFrame(() => setTimeout(done, 50)));
        }""",
        hidden,
    )


def within(locator, across, down=0.5):
    """A point of an element, by shares of its width and height."""
    locator.scroll_into_view_if_needed()
    box = locator.bounding_box()
    return box["x"] + across * box["width"], box["y"] + down * box["height"]


def touch(page, *frames):
    """Each frame is where the fingers are."""
    session = page.context.new_cdp_session(page)
    for number, fingers in enumerate([*frames, []]):
        kind = "touchStart" if number == 0 else "touchMove" if fingers else "touchEnd"
        points = [{"x": x, "y": y, "id": finger} for finger, (x, y) in enumerate(fingers)]
        session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        page.wait_for_timeout(30)
