import logging
import re
from fractions import Fraction
from html.parser import HTMLParser
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from sklearn.datasets import load_digits

from dlmdist import DecisionListMachine
from dlmdist.data.schema import category_code
from dlmdist.report import guarantee, page, pictures, progress
from dlmdist.report.lists import describe
from dlmdist.rules import views
from dlmdist.rules.decide import Decider
from dlmdist.rules.influence import Influence

HOSTILE = '<script>alert("x")</script>\x1b[2J\u202e{{ 7 * 7 }}'


@given(st.floats(1e-30, 1), st.floats(1e-300, 0.999))
def test_rounding_never_strengthens_a_claim(risk, delta):
    shown = Fraction(guarantee.percent_up(risk)[:-1]) / 100
    assert risk <= float(shown) <= risk * 1.0101
    assert Fraction(guarantee.confidence(delta)[:-1]) / 100 <= 1 - Fraction(repr(delta))


def test_round_figures_stay_round():
    assert (guarantee.percent_up(0.07), guarantee.percent_up(1), guarantee.confidence(0.05)) == ("7%", "100%", "95%")


def test_the_printed_rules_are_those_that_predict(make_list):
    model = make_list()
    tests = [re.split(" {2,}", line)[2] for line in describe(model).splitlines() if re.match(r"[0-4]  ", line)]
    anchors = {3: (1, 2, "blue"), 7: (-4, 2.25, "red")}
    edge = 0.1 + 8.2
    rows = list(product([*range(-8, 9), edge, np.nextafter(edge, 9), 8.3], range(-8, 17, 2), ["red", "blue", "green"]))

    def read_off(a, b, colour):
        def distance(row):
            return (a - anchors[row][0]) ** 2 + (0.5 * (b - anchors[row][1])) ** 2 + (colour != anchors[row][2])

        names = {"a": a, "colour": colour, "D": distance}
        fired = [eval(test.replace("row ", "").replace(" is ", " == "), names) for test in tests]
        return [*fired, True].index(True)

    expected = [read_off(*row) for row in rows]
    assert set(expected) == set(range(6))
    assert Decider(model).apply(np.array([(a, b, category_code(c)) for a, b, c in rows])).tolist() == expected


def test_the_description_ends_with_the_guarantee(make_list):
    text = describe(make_list())
    assert re.fullmatch(r"With 95% confidence, .* at most 12.4% .*independent.*", text.splitlines()[-1])
    table = [line.split() for line in text.splitlines() if line.startswith(("scale", "row "))]
    assert table == [["scale", "1", "0.5", "1"], ["row", "3", "1", "2", '"blue"'], ["row", "7", "-4", "2.25", '"red"']]


def test_the_columns_that_matter_follow_the_scales(make_list):
    model = make_list()
    halfspace = model.tests[3]
    assert Influence(model).strongest(halfspace, 3)[0] == 0
    assert "(like row 7, unlike row 3; led by low a" in describe(model)
    without_a = replace(model, distance=replace(model.distance, scales=(0.0, 8.0, 0.0)))
    assert [Influence(without_a).strongest(test, 3) for test in model.tests[2:4]] == [[1], [1]]


def test_probabilities_are_smoothed_counts_that_agree_with_the_output(make_list):
    model = make_list()
    table = views.probabilities(model)
    assert table[0] == pytest.approx([0.1, 0.9], abs=0.02) and 0 < table[1, 1] < table[0, 0]
    assert table[2:5] == pytest.approx(np.full((3, 2), 0.5), abs=1e-5)
    assert table.astype(np.float32).argmax(axis=1).tolist() == [1, 0, 1, 0, 0, 1]


def test_the_linear_threshold_function_is_exact_for_a_long_list(make_list):
    model = make_list()
    model = replace(model, rules=model.rules * 240)
    weights, bias = views.linear_threshold(model)
    assert [abs(weight) for weight in weights] == [2 ** (1200 - i) for i in range(1200)]
    outputs = [rule.output == "yes" for rule in model.rules]
    for first, output in enumerate(outputs):
        against = sum(weights[i] for i in range(first + 1, 1200) if outputs[i] != output)
        assert (bias + weights[first] + against > 0) == output
    assert bias > 0


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text(make_list, tmp_path):
    model = make_list(("no", HOSTILE), (HOSTILE, "b", "c" + HOSTILE), HOSTILE, HOSTILE)
    page.write_page(model, tmp_path / "page.html")
    assert not re.search("[\x1b\u202e]", describe(model))
    for html in ((tmp_path / "page.html").read_text(), page.notebook_view(model)):
        parsed = Page(html)
        assert "script" not in parsed.tags and all(source.startswith("data:") for source in parsed.sources)
        assert r'<script>alert("x")</script>\x1b[2J\u202e{{ 7 * 7 }} > 8.299999999999999' in parsed.text


def test_pictures_are_told_from_other_square_tables():
    digits = load_digits().data[:4]
    assert pictures.guess_shape(digits) == (8, 8)
    assert pictures.guess_shape(np.random.default_rng(0).normal(size=(4, 64))) == ()
    coloured = digits.reshape(4, 8, 8, 1) * np.array([1, 3, 9])
    assert pictures.guess_shape(coloured.reshape(4, -1)) == (8, 8, 3)
    assert pictures.guess_shape(np.moveaxis(coloured, 3, 1).reshape(4, -1)) == (3, 8, 8)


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


def test_an_empty_list_says_why_unless_it_was_asked_for():
    X, y = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) % 10 == 0
    assert "No rule saved enough" in DecisionListMachine().fit(X, y).describe()
    assert "No rule saved enough" not in DecisionListMachine(max_rules=0).fit(X, y).describe()
