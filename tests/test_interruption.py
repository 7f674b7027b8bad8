"""Ctrl-C ends a command quietly."""

import json
import select
import signal
import subprocess
import sys

from stream.cli import main
from tests.examples import LOT, config_of


def test_ctrl_c_during_the_imports_gives_no_traceback(monkeypatch, capsys):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(main, "import_module", interrupted)
    try:
        status = main.main(["replay", "config.yaml", "log.csv"])
    except KeyboardInterrupt:  # It would end pytest too.
        status = None
    assert status == 130 and not capsys.readouterr().err


def test_while_nobody_reads_a_replay(tmp_path):
    (config := tmp_path / "lot.yaml").write_text(json.dumps(config_of(LOT | {"publish": "every"})))
    (feed := tmp_path / "feed.jsonl").write_text('{"topic": "lot/a", "payload": "ok", "tst": 1.8e9}\n' * 20_000)
    # A shell starts background jobs with the signal ignored.
    code = "import signal; signal.signal(2, signal.default_int_handler); import stream.__main__"
    with subprocess.Popen([sys.executable, "-c", code, "replay", config, feed], stdout=subprocess.PIPE) as process:
        try:
            select.select([process.stdout], [], [])
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
