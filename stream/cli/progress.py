"""Reads a feed for a command: a bar while it lasts, and its notes afterwards."""

import sys
from collections.abc import Iterator

from stream.readings.messages import Message
from stream.recordings.feed import Feed


def say_compiling() -> None:
    print("Compiling the numerical kernels. This happens only once.", file=sys.stderr)


def with_progress(feed: Feed, show_bar: bool = True) -> Iterator[list[Message]]:
    """The bar is drawn only if standard error is a terminal."""
    yield from _with_bar(feed) if show_bar and sys.stderr.isatty() else feed
    for note in feed.notes:
        print(note, file=sys.stderr)


def _with_bar(feed: Feed) -> Iterator[list[Message]]:
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, count = bar.add_task("reading", total=1.0), 0
        for batch in feed:
            count += len(batch)
            bar.update(task, completed=feed.progress, description=f"{count:,} messages")
            yield batch
