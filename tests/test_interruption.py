"""Ctrl-C ends a command quietly."""

from stream.cli import main


def test_ctrl_c_during_the_imports_gives_no_traceback(monkeypatch, capsys):
    def interrupted(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(main, "import_module", interrupted)
    try:
        status = main.main(["replay", "config.yaml", "log.csv"])
    except KeyboardInterrupt:  # It would end pytest too.
        status = None
    assert status == 130 and not capsys.readouterr().err
