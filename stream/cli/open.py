"""`open`: the running service's dashboard in a browser, signed in as its operator."""

import argparse
import webbrowser
from contextlib import suppress
from pathlib import Path

from stream.config.loading import load_config
from stream.dashboard.operators import TICKET_SECONDS, operator_token, signed
from stream.errors import BeliefstreamError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", type=Path, help="the service's config")
    parser.add_argument("--url", help="the page's address, if it is not the config's, as behind a proxy")
    parser.add_argument("--no-browser", action="store_true", help="print the link, to open it on another device")


def run(args: argparse.Namespace) -> None:
    config = load_config(args.config)
    if not config.dashboard:
        raise BeliefstreamError(f"{args.config} says `dashboard: false`")
    if not (args.url or config.dashboard.port):
        raise BeliefstreamError("the config lets the service pick a port: give --url with the address in its log")
    page = args.url.rstrip("/") + "/" if args.url else config.dashboard.url()
    token = operator_token(config)
    # What follows # is never sent to a server, so no proxy can log it.
    link = f"{page}#/?ticket={signed(token, 'ticket')}" if token else page
    if not args.no_browser and open_browser(link):
        print(f"Opened {page}")
    else:
        print(link)
        if token:
            print(f"This link signs one browser in, within {TICKET_SECONDS // 60} minutes.")
    if config.dashboard.token:
        print("If the browser asks for a password, give the config's viewing token, with any user name.")


def open_browser(url: str) -> bool:
    with suppress(webbrowser.Error):
        # A browser for the terminal cannot show the page.
        if type(browser := webbrowser.get()) not in (webbrowser.GenericBrowser, webbrowser.Elinks):
            return browser.open(url)
    return False
