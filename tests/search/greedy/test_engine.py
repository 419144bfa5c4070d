"""One seed gives one model, whatever the workers, the chunks, the work folder and the faults."""

import math
import os
import signal

import dask
import dask.array as da
import numpy as np
import pytest
from search.greedy.comparing import Case, blobs
from search.greedy.oracle import KINDS
from search.greedy.test_large_paths import force

from dlmdist.engine import shards, workdir
from dlmdist.search.greedy import tuning
from dlmdist.search.greedy.rule_search import RuleSearch
from dlmdist.search.greedy.worker import scores


@pytest.fixture(scope="module")
def case():
    X, y = blobs(600, 4, classes=3)
    order = np.argsort(y, kind="stable")
    return Case(np.rint(3 * X[order]), y[order], KINDS, (1.0, math.inf), select="cv", max_rules=10)


@pytest.fixture(scope="module")
def expected(case):
    with dask.config.set(num_workers=1):
        return fit(case).model_


def fit(case, **others):
    return case.fit(candidates="auto", **others)


def before_round(patch, number, action):
    """Returns the list of the rounds so far."""
    rounds, ask = [], RuleSearch.most_useful_rules

    def asking(self, request):
        rounds.append(self.layout.partitions)
        if len(rounds) == number:
            action()
        return ask(self, request)

    patch.setattr(RuleSearch, "most_useful_rules", asking)
    return rounds


def count_coding(patch):
    calls, codes = [], scores.ScoreSet.codes
    patch.setattr(scores.CentreScores, "codes", lambda *arguments: calls.append(1) or codes(*arguments))
    return calls


def chunks(folder):
    return sorted(folder.rglob("c.*.*.*"))


@pytest.mark.parametrize("threads", [2, 7])
def test_threads_and_chunks(case, expected, threads):
    blocks = ((0, 5, 0, 300, 295), (4,))  # two are empty, and one has a single class
    X = da.from_array(case.X, chunks=blocks)
    with dask.config.set(num_workers=threads):
        assert case.machine(candidates="auto").fit(X, da.from_array(case.y, chunks=blocks[:1])).model_ == expected


def test_more_partitions_than_rows(monkeypatch):
    force(monkeypatch, partitions=9)
    Case(*blobs(5, 2), KINDS).check()


def test_a_store_is_reused_and_repaired(case, expected, tmp_path, monkeypatch):
    coded = count_coding(monkeypatch)
    assert fit(case, workdir=tmp_path).model_ == expected
    assert len(coded) == len(chunks(tmp_path)) > 3
    coded.clear()
    fit(case, workdir=tmp_path, penalty=3)
    assert not coded

    deleted, cut, flipped = chunks(tmp_path)[:3]
    deleted.unlink()
    cut.write_bytes(cut.read_bytes()[:-100])
    flipped.write_bytes(bytes([flipped.read_bytes()[0] ^ 1]) + flipped.read_bytes()[1:])
    for checkpoint in tmp_path.rglob("*.checkpoint"):
        checkpoint.unlink()
    assert fit(case, workdir=tmp_path).model_ == expected
    assert len(coded) == 3


@pytest.mark.parametrize("change", ["value", "label", "metric", "seed"])
def test_a_store_of_other_data_is_not_reused(tmp_path, change):
    case = Case(*blobs(80, 2), KINDS, max_rules=5)
    case.fit(workdir=tmp_path)
    before = len(chunks(tmp_path))
    case.X[7, 1] += change == "value"
    case.y[7] ^= change == "label"
    others = {"metric": {"metric": "manhattan"}, "seed": {"random_state": 1}}.get(change, {})
    assert case.fit(workdir=tmp_path, **others).model_ == case.fit(**others).model_
    assert len(chunks(tmp_path)) == 2 * before


def test_a_stopped_search_resumes(case, expected, tmp_path, monkeypatch):
    monkeypatch.setattr(workdir, "_CHECKPOINT_SECONDS", 0)

    def stop():
        raise KeyboardInterrupt

    rounds = before_round(monkeypatch, 7, stop)
    with pytest.raises(KeyboardInterrupt):
        fit(case, workdir=tmp_path)
    assert fit(case, workdir=tmp_path).model_ == expected
    resumed = len(rounds) - 1
    fit(case)
    assert len(rounds) - 1 == 2 * resumed


def test_workers_that_are_lost_or_come_late(case, expected, tmp_path, monkeypatch, client):
    monkeypatch.setattr(tuning, "SMALL_WORK", 0)
    assert fit(case).model_ == expected

    def kill_all():
        for pid in client.run(os.getpid).values():
            os.kill(pid, signal.SIGKILL)

    with monkeypatch.context() as patch:
        before_round(patch, 4, kill_all)
        assert fit(case, workdir=tmp_path).model_ == expected

    def grow():
        client.cluster.scale(2)
        client.wait_for_workers(2)

    client.wait_for_workers(2)
    client.cluster.scale(1)
    client.sync(client.cluster._correct_state)
    monkeypatch.setattr(shards, "CHECK_SECONDS", 0)
    rounds = before_round(monkeypatch, 3, grow)
    assert fit(case).model_ == expected
    assert (rounds[0], rounds[-1]) == (1, 2)
