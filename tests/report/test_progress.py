import logging
import re

import numpy as np

from dlmdist.report import progress


def test_a_batch_log_gets_few_plain_lines(capsys, monkeypatch):
    clock = iter(np.arange(0, 1000, 0.01))
    monkeypatch.setattr(progress, "monotonic", lambda: next(clock))
    with progress.show_progress() as step:
        step("checking", 0, None)
        for done in range(6000):
            step("searching", done, 6000)
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 6 and all(re.fullmatch(r"\[ +\d+ s\] searching [\d,]+/6,000", line) for line in lines)


def test_the_engines_notes_are_shown_with_progress_only(capsys):
    for enabled in (True, False):
        with progress.show_progress(enabled):
            logging.getLogger("dlmdist").info("Resuming")
        assert capsys.readouterr().err == "Resuming\n" * enabled


def test_a_terminal_gets_a_bar(capsys, monkeypatch):
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    with progress.show_progress() as step:
        step("[red]searching", 1, 2)
    shown = capsys.readouterr().err
    assert "━" in shown and "[red]searching" in shown


def test_compiling_is_announced_once(capsys, monkeypatch):
    from numba import njit

    def double(number):
        return 2 * number

    double.__module__ = "dlmdist"
    compiled = njit(double)
    monkeypatch.setattr(progress._CompileNotice, "said", False)
    for expected in (1, 0):
        with progress.compile_notice():
            compiled(1), compiled(1.0)
        assert capsys.readouterr().err.count("Compiling") == expected
