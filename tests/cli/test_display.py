import contextlib
import io
import sys

import pandas as pd
import pytest

from stiefel_torch.cli import display

HOSTILE = "A\x1b]0;title\x07\rB"


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    "show",
    [
        display.say,
        lambda name: display.show_table([name], [[[name]]]),
        lambda name: display.show_csv(pd.DataFrame({"stock": [name]})),
    ],
)
def test_a_name_cannot_steer_the_terminal(monkeypatch, show):
    monkeypatch.setattr(sys, "stdout", Terminal())
    show(HOSTILE)
    assert r"A\x1b]0;title\x07\rB" in sys.stdout.getvalue()
    assert "\x1b]" not in sys.stdout.getvalue()


def test_csv_can_be_redirected_within_python():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        display.show_csv(pd.DataFrame({"stock": ["é"]}))
    assert output.getvalue() == "stock\né\n"


def test_a_name_in_an_error_is_spelt_out(stiefel):
    assert r"\x1b[2J" in stiefel("predict", "\x1b[2J", "--data", "x", fails=True)


def test_time_left_follows_the_pace_of_the_present_count():
    label = display.TimeLeft(iter([0, 20, 25, 100, 103]).__next__).label
    assert label("trials", 50, 100) == "trials"  # resumed: the first fifty took no time
    assert label("trials", 60, 100) == "trials, about 0:01:20 left"
    assert label("trials", 100, 100) == "trials"
    assert label("refits", 0, 8) == "refits"
    assert label("refits", 1, 8) == "refits, about 0:00:21 left"


def test_progress_lines_show_the_time_left(monkeypatch, capsys):
    monkeypatch.setattr(display, "_QUIET_SECONDS", 0)
    with display.progress() as report:
        report("trials", 0, 10**9)
        report("trials", 1, 10**9)
    assert " left (1 of 1000000000 done)" in capsys.readouterr().err
