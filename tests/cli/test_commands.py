"""The commands on a list that was built by hand, and every way in which a command ends."""

import csv
import io
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from scipy.stats import beta

from dlmdist.cli.flags import parse_penalty
from dlmdist.storage.model_file import write_model

PREDICTED = ["yes", "no", "yes", "no", "no", "yes"]
COMMAND = [sys.executable, "-m", "dlmdist"]


def test_predict_prints_csv(cli, saved):
    assert cli("predict", saved, "rows.csv").out.split() == ["prediction", *PREDICTED]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("out.csv.gz", pd.read_csv),
        ("out.csv.bz2", pd.read_csv),
        ("out.zip", pd.read_csv),
        ("out.tsv", pd.read_table),
        ("o.PARQUET", pd.read_parquet),
    ],
)
def test_predict_explains_in_the_format_that_the_name_asks_for(cli, saved, name, read):
    assert cli("predict", saved, "rows.csv", "--explain", "-o", name).status == 0
    table = read(name)
    assert (table.prediction.tolist(), table.rule.tolist()) == (PREDICTED, [0, 1, 2, 3, 4, 5])
    assert (table.test[2], table.anchors[3]) == ("D(row 3) < 2", "7; 3")
    halfspace = -20.5 - ((1 + 0.625**2 + 1) - (36 + 0.25 + 1))
    assert table.margin.fillna(-1).tolist() == pytest.approx([0.7, -1, 1.75, halfspace, 41, -1])


@pytest.mark.parametrize(
    ("classes", "cells"),
    [
        ((-1, 1), ["1", "-1"]),
        ((False, True), ["True", "False"]),
        (("-", "+1"), ["+1", "-"]),
        (("@SUM(A1)", "-1+cmd|' /C calc'!A0"), ["'-1+cmd|' /C calc'!A0", "'@SUM(A1)"]),
        (('a,"b"\nc', "\x1b[2J"), [r"\x1b[2J", 'a,"b"\nc']),
    ],
)
def test_csv_is_safe_in_a_spreadsheet(cli, make_list, classes, cells):
    write_model(make_list(classes, row_name="x"), "model.json")
    Path("rows.csv").write_text("name,a,b,colour\n007,9,0,blue\n=1+1,0,0,red\n")
    rows = list(csv.reader(io.StringIO(cli("predict", "model.json", "rows.csv").out)))
    assert rows == [["name", "prediction"], ["007", cells[0]], ["'=1+1", cells[1]]]


def test_evaluate_gives_the_exact_hold_out_bound(cli, saved):
    with open("rows.csv", "a") as file:
        file.write("9,0,blue,maybe\n")
    result = json.loads(cli("evaluate", saved, "rows.csv", "--json", "--delta", 0.1).out)
    assert (result["rows"], result["errors"], result["confusion"]) == (7, 2, [[3, 1], [0, 2], [0, 1]])
    assert result["bound"] == pytest.approx(beta.ppf(0.9, 3, 5))
    assert "2 errors in 7 rows" in cli("evaluate", saved, "rows.csv").out
    assert cli("evaluate", saved, "rows.csv", "--label", "colour").status == 2


def test_show_uses_the_interfaces_field_names(cli, saved):
    shown = json.loads(cli("show", saved, "--json").out)
    assert shown["default"] == "yes"
    assert shown["rules"][3].keys() >= {"kind", "output", "anchors", "border", "column", "below", "right", "wrong"}
    assert shown["certificate"] == {
        **{"risk": 0.123401, "delta": 0.05, "rows": 48, "errors": 12, "nats": 20.0, "paper": None},
        "per_class": {"no": 0.5, "yes": 0.25},
    }


def test_the_report_has_every_section(cli, saved):
    outcome = cli("report", saved, "rows.csv", "-o", "page.html")
    assert outcome.status == 0 and "2 training rows" in outcome.err
    page = Path("page.html").read_text()
    for words in (
        "12.4%",
        "each class",
        "list size",
        "centre of rule\xa02",
        "search's estimates",
        "1 error in 6 rows",
        "data:image/svg",
    ):
        assert words in page


@pytest.mark.parametrize(
    ("texts", "penalty"),
    [
        (None, "auto"),
        (["4"], 4),
        (["0.5,inf", "2"], [0.5, float("inf"), 2]),
        (['<=50K=1, "a,b=2"'], {"<=50K": 1, "a,b": 2}),
        (["a=1,b=2", '{"a": 3, "b": 4}'], [{"a": 1, "b": 2}, {"a": 3, "b": 4}]),
    ],
)
def test_penalties_are_parsed(texts, penalty):
    assert parse_penalty(texts) == penalty


TRAIN = ("train", "rows.csv", "--label", "truth", "-o")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("fit",), "fit"),
        (("show",), "MODEL"),
        (("show", "absent.json"), "absent.json"),
        (("show", "rows.csv"), "not a dlmdist model"),
        (("predict", "model.json", "absent.csv"), "absent.csv"),
        (("predict", "model.json", "*.csv", "-o", "rows.csv"), "also an input"),
        (("report", "model.json", "-o", "page.html", "--image-shape", "2x2"), "3 columns"),
        (("evaluate", "model.json", "rows.csv", "--delta", "1"), "delta"),
        ((*TRAIN, "absent/model.json"), "absent/model.json"),
        ((*TRAIN, "."), "folder"),
        (("train", "rows.csv", "-o", "new.json"), "--label"),
        ((*TRAIN, "new.json", "--label", "absent"), "absent"),
        ((*TRAIN, "new.json", "--max-rules", "many"), "--max-rules"),
        ((*TRAIN, "new.json", "--penalty", "high"), "--penalty"),
        ((*TRAIN, "new.json", "--kinds", "cube"), "cube"),
    ],
)
def test_bad_input_gets_one_line_and_changes_nothing(cli, saved, arguments, cause):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    outcome = cli(*arguments)
    assert outcome.refused(cause), outcome
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_full_disk_is_a_failure(cli, saved):
    assert cli("predict", saved, "rows.csv", "-o", "/dev/full").refused("No space left", status=1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_unwinds_and_leaves_no_draft(cli, saved, monkeypatch, number):
    monkeypatch.setattr("os.fsync", lambda _: signal.raise_signal(number))
    assert cli("predict", saved, "rows.csv", "-o", "out.csv").refused(number.name, status=128 + number)
    assert sorted(os.listdir()) == ["model.json", "rows.csv"]


def test_a_closed_pipe_is_quiet(saved):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        result = subprocess.run([*COMMAND, "show", saved], stdout=pipe, stderr=subprocess.PIPE)
    assert (result.returncode, result.stderr) == (141, b"")


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "numba", "dask", "rich"}),
        (["predict", "model.json", "rows.csv"], {"sklearn", "pandas", "distributed", "zarr", "matplotlib"}),
    ],
)
def test_commands_import_only_what_they_need(saved, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    log = subprocess.run(command, cwd=saved.parent, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported and not imported & unwanted
