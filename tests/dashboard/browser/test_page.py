"""The page in Chromium, in Helsinki's zone, on one durable service."""

import json
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
import shapely
from playwright.sync_api import expect

from stream.estimators.search.maps.coordinates import parse_position
from tests.dashboard.browser.rig import (
    ADRIFT,
    HOSTILE,
    OPERATOR,
    PHONE,
    entity,
    figure,
    press,
    region,
    set_hidden,
    stall,
    touch,
    until,
    within,
)
from tests.dashboard.site import TOKEN, gpx
from tests.support import run_command

pytestmark = pytest.mark.xdist_group("browser")
EDGES = "all => all.map(each => each.getBoundingClientRect()).map(box => [box.left, box.top, box.right, box.bottom])"


def pressures(name, start, values, apart=600):
    return [
        (f"press/{name}", {"t": start + n * apart, "pressure": value})
        for n, value in enumerate(values)
        if value is not None
    ]


def recent(name, values):
    return pressures(name, time.time() // 60 * 60 - 600 * (len(values) - 1), values)


def lane(page, name):
    return page.locator(".lane", has=page.get_by_text(name, exact=True)).locator(".reading")


def said(page):
    return page.get_by_role("log")


def agree(page, label):
    page.get_by_role("dialog").get_by_role("button", name=label).click()


def walk(search, searcher):
    """North from the middle, with nine minutes missing."""
    start, fixes = time.time() - 1000, [(0, 0), (30, 1), (60, 2), (660, 8), (690, 9)]
    return [(f"team/{search}/{searcher}", {"lat": 46 + n / 2000, "lon": 14, "time": start + at}) for at, n in fixes]


def test_a_fleet_is_summed_up_listed_and_totalled(open_page, service):
    histories = [[101325] * 3, [101325, 0, 0], [101325, 101325, None, None, None]]
    service.send([each for n in range(1, 31) for each in recent(f"m{n}", histories[(n % 10 == 0) + 2 * (n == 7)])])
    page = open_page(f"{service.url}#/entities?estimator=press&q=m")
    expect(page.locator("tbody .name a")).to_have_text([f"m{n}" for n in range(1, 26)])
    expect(page.get_by_role("row").filter(has_text="m7")).to_contain_text("no data was running")
    expect(page.locator("tbody canvas")).to_have_count(25)

    page.get_by_role("link", name="Overview").click()
    page.locator("[data-estimator=press]").get_by_role("link", name=re.compile(r"down \d")).click()
    page.get_by_role("searchbox").fill("m")
    expect(page.locator("tbody .name a")).to_have_text(["m10", "m20", "m30"])
    page.get_by_label("Time in state").select_option("3600")
    expect(page.locator(".empty")).to_contain_text("Nothing matches")

    page.get_by_role("link", name="Alerts", exact=True).click()
    expect(page.get_by_role("row").filter(has_text="m20")).to_contain_text("stopped")
    expect(page.get_by_role("row").filter(has_text="m20")).not_to_contain_text("no data")
    service.send(recent("silent", [101325, 0, 0, None, None, None, None]))
    expect(page.get_by_role("row").filter(has_text="silent")).to_contain_text("stopped no data")
    page.goto(f"{service.url}#/totals?estimator=press&by=shift")
    totals = region(page, "By entity").get_by_role("row").filter(has_text="m10").locator(".number")
    # It ran for ten minutes, and has been down for as long, and for the time since its last reading.
    expect(totals.nth(0)).to_have_text(re.compile(r"^10 min [45]\d(\.\d)?%$"))
    expect(totals.nth(1)).to_have_text(re.compile(r"^1\d min( \d+ s)? 5\d(\.\d)?%$"))
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.path().read_text().startswith("estimator,entity,period,state,seconds,count,shift")


def test_rows_under_the_pointer_keep_their_order_but_not_their_values(open_page, service):
    service.send([("lot/held-a", "ok"), ("lot/held-b", "ok")])
    page = open_page(f"{service.url}#/entities?estimator=lot&q=held&sort=changed")
    names = page.locator("tbody .name a")
    expect(names).to_have_count(2)
    order = names.all_inner_texts()
    names.last.hover()
    service.send([(f"lot/{order[1]}", "scrap")] * 3)
    expect(page.get_by_role("row").last).to_contain_text("bad")
    expect(names).to_have_text(order)
    page.mouse.move(0, 0)
    expect(names).to_have_text(order[::-1])

    # The pointer comes to the old rows while the new ones are on their way.
    waiting = stall(page, "views/fleet")
    page.get_by_role("searchbox").fill("held-a")
    until(page, lambda: waiting)
    names.last.hover()
    page.unroute_all()
    expect(names).to_have_text(["held-a"])


def test_a_list_gives_the_time_that_is_left(open_page, service):
    service.send(pressures("midway", time.time() - 1200, [0, 101325, 101325]))
    page = open_page(f"{service.url}#/entities?estimator=press&q=midway")
    expect(page.locator("td.stay")).to_contain_text(re.compile(r"\d+ min left"))


def test_what_is_old_is_never_called_live(open_page, service):
    page = open_page(f"{service.url}#/entities", expected=["net::ERR_", "404", "TypeError"])
    status = page.get_by_role("status")
    expect(status).to_have_text("Live")
    set_hidden(page, True)
    waiting = stall(page, "views/fleet")
    set_hidden(page, False)
    until(page, lambda: waiting)
    expect(status).to_have_text("Waiting")
    waiting.pop().abort()
    expect(status).to_have_text("Disconnected")
    page.get_by_label("Order").select_option("state")
    until(page, lambda: waiting and "sort=state" in waiting[-1].request.url)
    expect(status).to_have_text("Disconnected")

    # Some proxies answer 404 while the service behind them restarts.
    asked = waiting.pop()
    waiting.clear()
    asked.fulfill(status=404, content_type="text/plain", body="page not found")
    expect(page.locator("main")).to_contain_text("Page not found.")
    expect(status).not_to_have_text("Live")
    view = page.request.get(f"{service.url}views/fleet").json() | {"same": [], "entities": None}
    view["health"] = page.request.get(f"{service.url}api/health").json()
    until(page, lambda: waiting).pop().fulfill(body=f"data: {json.dumps(view)}\n\n")
    expect(page.locator("main")).to_contain_text("The page failed to draw this")
    page.unroute_all()
    expect(status).to_have_text("Live")
    expect(page.locator("h1")).to_have_text("Entities")


def test_totals_say_their_age_and_take_a_typed_date(open_page, service):
    page = open_page(f"{service.url}#/totals?estimator=press&from=2020-03-03&to=2023-01-01")
    expect(page.locator("main")).to_contain_text(re.compile(r"Added up at .*\d\d:\d\d"))
    page.get_by_label("First day").focus()
    for _ in range(2):
        before = page.url
        page.keyboard.press("ArrowUp")
        expect(page).not_to_have_url(before)
        expect(page.get_by_label("First day")).to_be_focused()


def test_an_hour_that_comes_twice_is_told_apart(open_page, service):
    service.send(recent("twice", [101325]))
    first = datetime(2025, 10, 26, 0, 10, tzinfo=UTC).timestamp()  # 03:10 in Helsinki, which came again an hour later
    page = open_page(entity(service.url, "press", "twice", **{"from": first, "to": first + 3900}))
    expect(page.locator(".chart-time")).to_have_text("26 Oct 2025 03:10:00 EEST \N{EN DASH} 03:15:00 EET")
    page.get_by_text("Dates").click()
    page.get_by_label("From", exact=True).fill("2025-10-26T02:00")
    press(page, "Show")
    expect(page.locator(".chart-time")).to_have_text("26 Oct 2025 02:00:00 EEST \N{EN DASH} 03:15:00 EET")
    said = page.evaluate("async at => (await import('./static/format.js')).moment(at)", first + 3600)
    assert said == "26 Oct 2025 03:10:00 EET"


def test_a_late_answer_spoils_nothing_that_came_after_it(open_page, service):
    page = open_page(entity(service.url, "hiker", "late"), operator=True)
    page.get_by_label("Coordinates").select_option("mgrs")
    places, commands = stall(page, "views/position"), stall(page, "api/command")
    for asked, across in enumerate([0.3, 0.6]):
        page.mouse.move(*within(page.get_by_role("application"), across))
        until(page, lambda asked=asked: places[asked:])
    places[1].continue_()
    expect(page.locator(".readout code")).to_contain_text("33T")
    places[0].fulfill(json={"mgrs": "elsewhere"})
    page.wait_for_timeout(100)
    assert "33T" in page.locator(".readout code").inner_text()

    press(page, "Clue")
    page.locator("[name=place]").fill("46.001, 14.001")
    press(page, "Add")
    press(page, "Draw area")
    page.get_by_label("Name").fill("North")
    until(page, lambda: commands)[0].continue_()
    expect(region(page, "Contacts and clues")).to_be_visible()
    expect(page.get_by_label("Name")).to_have_value("North")


def test_signing_out_reaches_every_tab_and_storage_may_be_blocked(open_page, service):
    page = open_page(f"{service.url}#/alerts", operator=True)
    other = page.context.new_page()
    other.goto(page.url)
    press(other, "Sign out")
    expect(page.get_by_role("button", name="Sign in")).to_be_visible()
    page.add_init_script("Object.defineProperty(window, 'localStorage', {get() { throw new DOMException('no') }})")
    page.reload()
    page.get_by_label("Switch between light and dark").click()
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")


def test_times_and_values_are_exact_across_a_change_of_the_clocks(open_page, service):
    zone, hour = ZoneInfo("Europe/Helsinki"), datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    hours = (hour - timedelta(hours=n) for n in range(5, 9000))
    change = next(at for at in hours if at.astimezone(zone).dst() != (at - timedelta(hours=1)).astimezone(zone).dst())
    start = change.timestamp() - 1200
    service.send(pressures("dst", start, [101325, 101326.5, 101327, 101328, *[None] * 5, 101329, 0, 0, 0]))
    page = open_page(entity(service.url, "press", "dst", **{"from": start - 60, "to": start + 7140}))
    expect(region(page, "Runs")).to_contain_text(re.compile("no data.*running"))
    page.get_by_role("application").press("Home")
    for step, value in enumerate(["101325", "101326.5", "101327", "101328"]):
        local = datetime.fromtimestamp(start + 600 * step, zone)
        page.keyboard.press("ArrowDown")
        expect(lane(page, "pressure")).to_have_text(f"{value} at {local:%H:%M:%S}")
        expect(page.locator(".chart-time")).to_contain_text(f"{local:%H:%M:%S} {local.tzname()}")
    page.mouse.move(*within(page.get_by_role("application"), 4200 / 7200))
    expect(lane(page, "pressure")).to_have_text("no reading")
    expect(lane(page, "State")).to_have_text("no data")

    service.send(recent("outage", [0, 101325, 101325, *[None] * 4, 101325, 0, 0, 0]))
    page.goto(entity(service.url, "press", "outage"))
    expect(region(page, "Cycles").locator("td.number")).to_have_text(re.compile(r"^1 h 10 min\s*no data for 30 min$"))


def test_the_keyboard_alone_finds_labels_and_zooms(open_page, service):
    service.send(readings := recent("keys", [101325] * 6))
    page = open_page(f"{service.url}#/entities", expected=["403"])

    def reach(name):
        target = page.get_by_label(name).or_(page.get_by_text(name, exact=True)).first
        expect(target).to_be_visible()
        while not target.evaluate("each => each === document.activeElement"):
            page.keyboard.press("Tab")

    def keys(*names):
        for name in names:
            page.keyboard.press(name)

    reach("Sign in")
    keys("Enter")
    page.get_by_label("Operator's token").press_sequentially(f"{TOKEN}\n")
    expect(page.get_by_role("dialog")).to_contain_text("That is not the operator's token.")
    keys("Control+a")
    page.keyboard.type(f"{OPERATOR}\n")
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.keyboard.type("/KEYS")
    expect(page.locator("tbody .name a")).to_have_text(["keys"])
    reach("keys")
    keys("Enter")
    reach("Timeline.")
    keys("Home", "ArrowDown", "Shift+ArrowDown", "Tab", "Tab", "d", "Tab", "Enter")
    start, end = (datetime.fromtimestamp(each["t"], ZoneInfo("Europe/Helsinki")) for _, each in readings[1:3])
    what = f"down for {start.day} .*{start:%H:%M:%S}.*{end:%H:%M:%S}"
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(f"Label keys as {what}.*replaces what was decoded"))
    keys("Tab", "Enter")
    expect(said(page)).to_contain_text(re.compile(f"keys is labelled {what}"))
    expect(region(page, "Runs").get_by_role("row").filter(has_text="labelled")).to_have_text(re.compile("down.*10 min"))
    reach("Timeline.")
    keys("Home", "ArrowDown", "Shift+ArrowDown", "Enter")
    expect(page.get_by_role("combobox", name="Period").locator(":checked")).to_have_text("10 min")
    assert OPERATOR not in page.evaluate("JSON.stringify(localStorage)")


def test_names_stay_text_and_why_adds_up(open_page, service):
    service.send([*[(f"odd/{HOSTILE}", HOSTILE)] * 2, (f"pump/{HOSTILE}", "<script>alert(2)</script>")])
    service.send(walk("odd", HOSTILE))
    page = open_page(service.url, operator=True)
    expect(page.locator("[data-estimator=odd] h2")).to_have_text(HOSTILE)
    scripts = "performance.getEntriesByType('resource').filter(each => each.name.endsWith('.js'))"
    page.locator("[data-estimator=odd] h2 a").click()
    expect(page.locator("h1")).to_have_text(f"odd / {HOSTILE}")
    expect(figure(page, "Probability")).to_have_text("98.8%")
    expect(figure(page, "Decision")).to_have_text("Not yet needs 99%")
    expect(region(page, "Why")).to_contain_text(re.compile("Carried over.*says nothing.*81. for <img"))
    service.send([(f"odd/{HOSTILE}", HOSTILE)])
    expect(page.locator(".mark.decided")).to_have_text(f"{HOSTILE} by reading 3")
    press(page, "Reset")
    agree(page, "Cancel")
    expect(figure(page, "Last reading")).to_contain_text("3 in all")
    press(page, "Reset")
    agree(page, "Reset")
    expect(said(page)).to_contain_text(f"{HOSTILE} begins again")
    expect(page.locator(".mark.reset")).to_have_count(1)
    expect(page.locator(".mark.decided")).to_have_count(1)
    page.goto(entity(service.url, "hiker", "odd"))
    expect(page.locator(".pin.searcher")).to_have_text(HOSTILE)
    expect(page.locator(".credit")).to_have_text(HOSTILE)
    assert 200_000 < sum(page.evaluate(f"{scripts}.map(each => each.decodedBodySize)")) < 500_000
    page.get_by_role("link", name="Problems").click()
    expect(region(page, "Rejected messages")).to_contain_text("<script>alert(2)</script>")
    expect(region(page, "Quiet inputs").get_by_role("row").filter(has_text="draught")).to_contain_text("Never heard")
    expect(page.locator("main img, main script")).to_have_count(0)


def test_a_map_says_where_things_are_and_why_a_stretch_earned_nothing(open_page, service):
    service.send(
        [
            ("wind", {"north": 10, "time": ADRIFT}),
            *walk("map", "ann"),
            *[(f"team/map/t{n}", {"lat": 46.001, "lon": 14.002 + n / 1000, "detected": True}) for n in range(7)],
        ]
    )
    page = open_page(entity(service.url, "hiker", "map"))
    expect(region(page, "Contacts and clues").get_by_role("listitem")).to_have_count(7)
    expect(page.locator(".leaflet-control-scale")).to_have_text(re.compile(r"\d+ k?m"))
    boxes = [shapely.box(*edges) for edges in page.locator(".pin .label:visible").evaluate_all(EDGES)]
    assert len(boxes) >= 8
    assert shapely.union_all(boxes).area == pytest.approx(sum(box.area for box in boxes), rel=1e-3)
    expect(page.locator(".leaflet-tile-loaded").first).to_be_attached()
    for down in 0.3, 0.7:
        page.mouse.move(*within(page.locator("path.unswept"), 0.5, down))
        expect(page.locator(".readout")).to_contain_text("The path between fixes is not known")
    page.get_by_label("Coordinates").select_option("mgrs")
    page.mouse.move(*within(page.locator(".pin.searcher", has_text="ann").locator(".sign"), 0.5))
    expect(page.locator(".readout code")).to_contain_text("33T VL")
    assert parse_position(page.locator(".readout code").inner_text()) == pytest.approx((46.0045, 14), abs=1e-4)

    page.get_by_role("application").press("+")
    expect(page).to_have_url(re.compile("box="))
    scale = page.locator(".leaflet-control-scale").inner_text()
    page.reload()
    expect(page.locator(".leaflet-control-scale")).to_have_text(scale)
    files = []
    for name in "Briefing to print", "All that is on the map (GeoJSON)":
        page.get_by_text("Download", exact=True).click()
        with page.expect_download() as download:
            press(page, name)
        files.append(download.value.path().read_text())
    assert "hiker: map: briefing" in files[0]
    assert {each["properties"]["layer"] for each in json.loads(files[1])["features"]} >= {"tracks", "leads", "areas"}

    page.goto(entity(service.url, "raft", "unbegun"))
    expect(page.locator(".notice")).to_contain_text("this is the prior")
    expect(page.locator(".leaflet-control-scale")).to_be_visible()
    page.get_by_text("Download", exact=True).click()
    with page.expect_download() as download:
        press(page, "All that is on the map (GeoJSON)")
    drawn = json.loads(download.value.path().read_text())["features"]
    likely = next(
        shapely.geometry.shape(each["geometry"]) for each in drawn if each["properties"]["layer"] == "regions"
    )
    assert (likely.centroid.y - 46) * 111_150 == pytest.approx(0.1 * (time.time() - ADRIFT), abs=100)
    assert page.request.get(f"{service.url}api/estimates/raft").json()["entities"] == []


def test_a_day_of_a_search(open_page, service):
    page = open_page(entity(service.url, "hiker", "day"), operator=True, expected=["400"])
    expect(page.locator(".notice")).to_contain_text("this is the prior")

    def act(tool, clicks=(), send="Add", **fields):
        page.get_by_role("group", name="Act").get_by_role("button", name=tool, exact=True).click()
        for across, down in clicks:
            page.mouse.click(*within(page.get_by_role("application"), across, down))
        for name, value in fields.items():
            control = page.locator(f"form.acting [name={name}]")
            control.set_input_files(value) if name == "file" else control.fill(value)
        page.locator("form.acting").get_by_role("button", name=send).click()

    act("Draw area", [(0.4, 0.3), (0.6, 0.3), (0.6, 0.6), (0.4, 0.6)], name=HOSTILE)
    expect(region(page, "Areas").locator("tbody tr")).to_have_count(1)
    act("Debrief", pod="60")
    expect(region(page, "Areas").locator("tbody tr")).to_contain_text("60.0%")
    act("Draw barrier", [(0.7, 0.2), (0.7, 0.5)], name="River")
    expect(region(page, "Barriers")).to_contain_text("River")
    act("Clue", place="nowhere")
    expect(said(page)).to_contain_text("is not a position")
    press(page, "Cancel")
    act("Clue", place="46.001, 14.001", note="A glove")
    act("Contact", [(0.5, 0.5)])
    leads = region(page, "Contacts and clues").get_by_role("listitem")
    expect(leads).to_contain_text(["Open contact", "A glove"])
    leads.first.get_by_role("button", name="Dismiss").click()
    agree(page, "Dismiss")
    expect(leads).to_contain_text(["A glove", "Dismissed contact"])
    act("Upload track", file={"name": "ridge.gpx", "mimeType": "text/xml", "buffer": gpx(time.time() - 3600)})
    expect(said(page)).to_contain_text("The track of Ridge has 20 points")
    act("Plan", send="Plan", searchers="Ridge", distance="500m", place="33T VL 22500 94500")
    expect(page.locator(".pin.planned")).to_have_text("Ridge")
    press(page, "Withdraw the uploaded track of Ridge")
    agree(page, "Withdraw")
    expect(page.locator("path.swept")).to_have_count(0)
    leads.last.get_by_role("button", name="Confirm").click()
    agree(page, "Confirm")
    expect(figure(page, "Chance of a find so far")).to_contain_text("Found")
    expect(region(page, "Log").get_by_role("listitem").first).to_contain_text("is the target")


def test_a_viewer_is_offered_nothing_and_a_forged_session_is_refused(open_page, service):
    service.send([*recent("seen", [101325] * 3), *walk("seen", "ann")])
    page = open_page(entity(service.url, "hiker", "seen"), expected=["403"])
    actions = page.get_by_role("button", name=re.compile("Reset|Withdraw|Contact|Draw|Plan|Label"))
    expect(region(page, "Searchers")).to_contain_text("ann")
    expect(actions).to_have_count(0)
    page.evaluate("token => localStorage.setItem('beliefstream / session', token)", TOKEN)
    page.goto(entity(service.url, "press", "seen"))
    page.reload()
    press(page, "Reset")
    agree(page, "Reset")
    expect(said(page)).to_contain_text("That needs the operator's token.")
    expect(actions).to_have_count(0)
    expect(figure(page, "Last reading")).to_contain_text("3 in all")


def test_the_command_signs_in_behind_a_proxy_with_a_path(open_page, service):
    service.send([("lot/proxied", "ok")])
    link = run_command("open", service.file, "--no-browser", "--url", service.proxied).stdout.split()[0]
    page = open_page(link)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    assert page.url == f"{service.proxied}#/"
    page.goto(entity(service.proxied, "lot", "proxied"))
    press(page, "Reset")
    agree(page, "Reset")
    expect(said(page)).to_contain_text("proxied begins again")
    assert not re.search(f"{OPERATOR}|ticket|session\\.", service.log.read_text())


def test_a_phone_with_touch(open_page, service):
    service.send([*recent("thumb", [101325, 101325, 0, 0, None, None, None, None]), *walk("thumb", "ann")])
    page = open_page(service.url, **PHONE)
    for screen in "Entities", "Alerts", "Totals", "Problems", "Overview":
        page.get_by_role("navigation").get_by_role("link", name=screen).tap()
        expect(page.locator("h1")).to_have_text(screen)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
    expect(page.locator("html")).to_have_attribute("data-theme", "dark")

    page.goto(entity(service.url, "press", "thumb"))
    expect(figure(page, "State")).to_contain_text("no data was down")
    expect(region(page, "Runs")).to_contain_text("running")
    chart = page.get_by_role("application")
    page.touchscreen.tap(*within(chart, 0.05))
    expect(lane(page, "pressure")).to_contain_text("101325")
    touch(page, *[[within(chart, across)] for across in (0.2, 0.3, 0.4, 0.5)])
    expect(page).to_have_url(re.compile("from=.*to="))

    page.goto(entity(service.url, "hiker", "thumb"))
    track = page.locator("path.unswept")
    before, (x, y) = until(page, track.bounding_box)["height"], within(page.get_by_role("application"), 0.5)
    touch(page, *[[(x - apart, y), (x + apart, y)] for apart in (30, 40, 50, 60)])
    expect(page).to_have_url(re.compile("box="))
    assert track.bounding_box()["height"] > 1.5 * before
    page.touchscreen.tap(*within(track, 0.5))
    expect(page.locator(".readout")).to_contain_text("earned nothing")
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]

    page = open_page(page.url, operator=True, **PHONE)
    page.get_by_role("button", name="Draw area").tap()
    for part in page.get_by_label("Name"), page.get_by_role("application"):
        expect(part).to_be_in_viewport(ratio=0.9)


def test_a_bookmark_and_a_session_outlast_a_restart(open_page, service):
    readings = recent("lasting", [0, 101325, 101325, 0, 0, 0])
    service.send(readings)
    start = readings[0][1]["t"]
    address = entity(service.url, "press", "lasting", **{"from": start, "to": start + 3000})
    page = open_page(address, operator=True, expected=["net::ERR_"])
    status, banner = page.get_by_role("status"), page.get_by_role("alert")
    expect(region(page, "Cycles").locator("td.number")).to_have_text("20 min")

    service.stop()
    try:
        expect(banner).to_contain_text(re.compile("cannot be reached. What you see is from"))
        page.get_by_label("Pause updates").click()
        expect(banner).to_have_text(re.compile("^Paused"))
        page.get_by_role("link", name="Problems").click()
        expect(page.locator("main")).to_contain_text("Waiting for the service")
    finally:
        service.start()
    expect(page.locator("h1")).to_have_text("Problems")
    expect(status).to_have_text("Paused")
    page.get_by_label("Pause updates").click()
    expect(status).to_have_text("Live")
    expect(banner).to_be_empty()
    page.go_back()
    expect(region(page, "Cycles")).to_contain_text("20 min")
    page.mouse.move(*within(page.get_by_role("application"), 0.1))
    page.mouse.down()
    page.mouse.move(*within(page.get_by_role("application"), 0.3), steps=3)
    page.mouse.up()
    expect(lane(page, "pressure")).to_contain_text("101325")
    page.get_by_label("It was really").select_option("running")
    press(page, "Label")
    agree(page, "Cancel")
    expect(said(page)).to_be_empty()
    expect(region(page, "Runs")).not_to_contain_text("labelled")
    press(page, "Label")
    agree(page, "Label")
    expect(said(page)).to_contain_text("lasting is labelled running for")


def test_the_demo_is_signed_in_and_shows_the_truth(open_page):
    command = [sys.executable, "-m", "stream", "demo", "coins", "sonar", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            page = open_page(re.search(r"http://\S+", process.stdout.readline())[0], expected=["net::ERR_"])
            expect(page.locator("[data-estimator=coins]")).to_contain_text("truly")
            page.locator("[data-estimator=sonar] h2 a[href*=entity\\=]").click()
            expect(page.locator(".pin.truth")).to_be_attached()
            expect(page.locator(".key")).to_contain_text("Looks")
            expect(page.locator(".leaflet-control-scale")).to_have_text(re.compile(r"^\d+$"))
            press(page, "Reset")
            agree(page, "Reset")
            expect(said(page)).to_contain_text("begins again")
            assert page.evaluate("localStorage.length") == 0  # A real service on this port has its own session there.
            press(page, "Contact")
            page.locator("[name=place]").fill("1,5 2,5")
            expect(page.locator("[name=place]:invalid")).to_have_count(1)
        finally:
            process.terminate()
            process.communicate()
