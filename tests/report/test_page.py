import re
from html.parser import HTMLParser

import numpy as np
import pytest
from sklearn.datasets import load_digits

from dlmdist import DecisionListMachine
from dlmdist.report import page, pictures
from dlmdist.report.lists import describe

HOSTILE = '<script>alert("x")</script>\x1b[2J\u202e{{ 7 * 7 }}'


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


def test_the_methods_own_terms_wait_for_the_closing_section(make_list, tmp_path):
    page.write_page(make_list(), tmp_path / "page.html")
    body, closing = (tmp_path / "page.html").read_text().partition("</style>")[2].split("How the bound was obtained")
    assert "nats" in closing and not re.search(r"\b(nats|border)\b", body)


def test_pictures_are_told_from_other_square_tables():
    digits = load_digits().data[:4]
    assert pictures.guess_shape(digits) == (8, 8)
    assert pictures.guess_shape(np.random.default_rng(0).normal(size=(4, 64))) == ()
    coloured = digits.reshape(4, 8, 8, 1) * np.array([1, 3, 9])
    assert pictures.guess_shape(coloured.reshape(4, -1)) == (8, 8, 3)
    assert pictures.guess_shape(np.moveaxis(coloured, 3, 1).reshape(4, -1)) == (3, 8, 8)


@pytest.mark.parametrize("columns", [2, 9])
def test_the_page_has_each_anchors_values_however_its_table_is_turned(columns, tmp_path):
    X = np.random.default_rng(0).normal(size=(300, columns)).round(4)
    machine = DecisionListMachine(kinds=("ball",), max_rules=1, max_tests=1, scale="none").fit(X, X[:, 0] > 0)
    machine.report(tmp_path / "page.html")
    cells = Page((tmp_path / "page.html").read_text().partition("The rows that the rules name")[2]).text.split()
    assert {f"{value:g}" for value in X[machine.rules_[0].anchors[0]]} <= set(cells) and "centre" in cells


def test_a_page_of_many_classes_gives_the_commonest_mistakes_for_the_matrix(tmp_path):
    X = np.random.default_rng(0).normal(size=(800, 2))
    y = np.array([f"class {row % 40}" for row in range(800)])
    DecisionListMachine(max_rules=0).fit(X[:400], y[:400]).report(tmp_path / "page.html", X[400:], y[400:])
    text = Page((tmp_path / "page.html").read_text()).text
    assert "The commonest mistakes" in text and "30 commonest of 40 classes" in text
