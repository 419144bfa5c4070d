"""The commands on a list that was built by hand, and every way in which a command ends."""

import csv
import io
import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from msgspec.structs import replace
from scipy.stats import beta

from dlmdist.cli.parsing import parse_penalty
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
        **{"method": "compression", "groups": None, "rule_rates": [], "recall": None},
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


def test_export_prints_a_program_that_predicts(cli, saved):
    rows, program = pd.read_csv("rows.csv"), {}
    exec(cli("export", saved, "--to", "python").out, program)
    assert [program["predict"](row) for row in rows.to_dict("records")] == PREDICTED
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("t", database)
        query = f"SELECT {cli('export', saved, '--to', 'sql').out} FROM t"
        assert [label for (label,) in database.execute(query)] == PREDICTED


def test_compare_picks_the_best_certificate_at_the_sum_of_the_deltas(cli, make_list):
    model = make_list()
    for name, risk, delta in (("a", 0.3, 0.01), ("b", 0.2, 0.02), ("c", 0.25, 0.04), ("d", 0.1, 0.99)):
        write_model(replace(model, certificate=replace(model.certificate, risk=risk, delta=delta)), name)
    result = json.loads(cli("compare", "a", "b", "c", "b", "--json").out)
    assert (result["best"], result["risk"], result["delta"], len(result["models"])) == ("b", 0.2, 0.07, 3)
    words = cli("compare", "a", "b", "c").out
    assert "*  b " in words and "With 93% confidence, this model errs on at most 20%" in words
    assert "guarantees nothing" in cli("compare", "b", "d").out
    write_model(make_list(classes=(0, 1)), "other")
    assert cli("compare", "a", "other").refused("their classes")


@pytest.mark.parametrize("method", ["held-out", "compression"])
def test_verify_says_what_it_has_checked(cli, tumours, method):
    rows = tumours.assign(patient=[f"p{row // 2}" for row in range(len(tumours))], w=1 + tumours.index % 3)
    rows.to_csv("rows.csv", index=False)
    rows.rename(columns={"patient": "who", "w": "v"}).to_csv("renamed.csv", index=False)
    flags = ("--label", "diagnosis", "--groups", "patient", "--weight", "w", "--certify", method, "--max-rules", 2)
    assert cli("train", "rows.csv", *flags, "-o", "model.json").status == 0
    plain = " ".join(cli("verify", "model.json", "rows.csv").out.split())
    assert plain.startswith("Verified") and ("--repeat-search" in plain) == (method == "held-out")
    assert "a new group's rows" in plain
    repeated = cli("verify", "model.json", "renamed.csv", "--groups", "who", "--weight", "v", "--repeat-search").out
    assert "gave the same list" in " ".join(repeated.split()) and "--repeat-search" not in repeated
    assert cli("verify", "model.json", "renamed.csv").status == 2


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
        (("predict", "model.json", "rows.csv", "-o", "out.xlsx"), "not as .xlsx"),
        (("report", "model.json", "-o", "page.html", "--image-shape", "2x2"), "3 columns"),
        (("evaluate", "model.json", "rows.csv", "--delta", "1"), "delta"),
        (("evaluate", "model.json", "rows.csv", "--groups", "absent"), "absent"),
        (("export", "model.json", "--to", "cobol"), "cobol"),
        (("compare", "model.json", "rows.csv"), "not a dlmdist model"),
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
        (["predict", "model.json", "rows.csv"], {"sklearn", "pandas", "distributed", "zarr", "matplotlib", "rich"}),
    ],
)
def test_commands_import_only_what_they_need(saved, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", *COMMAND[1:], *arguments]
    log = subprocess.run(command, cwd=saved.parent, capture_output=True, text=True, check=True).stderr
    imported = {line.split("|")[-1].strip() for line in log.splitlines()}
    assert "typer" in imported and not imported & unwanted
