"""The compile cache. These tests also fail if numba changes the private parts that `compiled.py` relies on."""

import importlib
import os
import resource
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest

pytestmark = pytest.mark.skipif(numba.config.DISABLE_JIT, reason="nothing is compiled")

IMPORTS = "from typing import NamedTuple\nimport numba\nfrom dlmdist.scores.compiled import fused_leaf, kernel, leaf\n"
SOURCES = {
    "__init__": "",
    "constants": "import numpy\nSCALE = 10\nSHIFT = 100\nTABLE = numpy.array([1000])",
    "inner": """
from trial.constants import SCALE
class Pair(NamedTuple):
    first: int
    second: int
@kernel
def scaled(x, extra=0):
    return SCALE * x + extra
def stub(x): ...
numba.extending.overload(stub)(lambda x: lambda x: x + 5)
""",
    "outer": """
from trial import constants
from trial.inner import Pair, scaled, stub
@kernel
def total(pair):
    return scaled(pair.first) + constants.SHIFT + constants.TABLE[0]
@kernel
def overloaded(x):
    return stub(x)
@kernel
def same(x):
    return x
@leaf
def first(values):
    return values[0]
@kernel
def product_less(a, b, c):
    return a * b - c
@fused_leaf
def fused(a, b, c):
    return product_less(a, b, c)
""",
}


class Trial:
    """A package of kernels in three files."""

    def __init__(self, parent):
        self.folder = parent / "trial"
        self.folder.mkdir()
        for name, text in SOURCES.items():
            (self.folder / f"{name}.py").write_text(IMPORTS + text)

    def edit(self, name, old, new):
        path = self.folder / f"{name}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def load(self):
        self.forget()
        return importlib.import_module("trial.outer")

    def forget(self):
        for name in [name for name in sys.modules if name.partition(".")[0] == "trial"]:
            del sys.modules[name]
        sys.modules["dlmdist.scores.kernel_cache"]._package_digest.cache_clear()

    def entries(self):
        return sorted(self.folder.glob("__pycache__/*.kernel"))

    def start(self, code):
        search_path = os.pathsep.join([str(self.folder.parent), str(Path(__file__).parents[2])])
        variables = {**os.environ, "PYTHONPATH": search_path, "NUMBA_CACHE_DIR": ""}
        command = [sys.executable, "-c", f"from trial.outer import *; {code}"]
        return subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)


@pytest.fixture
def trial(tmp_path, monkeypatch):
    importlib.import_module("dlmdist.scores.compiled")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    monkeypatch.syspath_prepend(tmp_path)
    yield (package := Trial(tmp_path))
    package.forget()


def total(outer):
    return outer.total(outer.Pair(1, 2))


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("inner", "SCALE * x", "SCALE * -x", 1090),
        ("inner", "extra=0", "extra=1", 1111),
        ("inner", "first: int\n    second: int", "second: int\n    first: int", 1120),
        ("constants", "SCALE = 10", "SCALE = 30", 1130),
        ("constants", "SHIFT = 100", "SHIFT = 200", 1210),
        ("constants", "[1000]", "[2000]", 2110),
    ],
)
def test_a_change_to_anything_that_a_kernel_reaches_is_seen(trial, file, old, new, expected):
    before = trial.load()
    assert (total(before), before.same(1)) == (1110, 1)
    trial.edit(file, old, new)
    after = trial.load()
    assert (total(after), after.same(1)) == (expected, 1)
    assert after.same.stats.cache_hits, "a kernel that the change cannot affect was compiled again"


def test_a_changed_overload_is_seen(trial):
    assert trial.load().overloaded(1) == 6
    trial.edit("inner", "x + 5", "x + 6")
    assert trial.load().overloaded(1) == 7


def test_a_process_that_outlives_an_upgrade_does_not_poison_the_cache(trial):
    old = trial.load()
    trial.edit("constants", "SCALE = 10", "SCALE = 30")
    assert total(old) == 1110
    assert total(trial.load()) == 1130


@pytest.mark.parametrize("damage", ["empty", "cut short", "one bit", "swapped"])
def test_a_damaged_entry_is_compiled_again_and_replaced(trial, damage):
    outer = trial.load()
    outer.same(1), outer.same(0.7)
    contents = [path.read_bytes() for path in trial.entries()]
    for path, own, other in zip(trial.entries(), contents, contents[::-1], strict=True):
        flipped = own[:2000] + bytes([own[2000] ^ 1]) + own[2001:]
        path.write_bytes({"empty": b"", "cut short": own[:-50], "one bit": flipped, "swapped": other}[damage])
    for hits in (0, 2):
        outer = trial.load()
        assert (outer.same(1), outer.same(0.7), len(outer.same.stats.cache_hits)) == (1, 0.7, hits)


def test_processes_that_compile_at_once_leave_a_cache_that_others_use(trial):
    calls = ["same(1), same(0.7), total(Pair(1, 2))", "same(0.7), same(1), total(Pair(1, 2))"]
    rivals = [trial.start(f"print({each})") for each in calls]
    assert [rival.communicate()[0] for rival in rivals] == ["1 0.7 1110\n", "0.7 1 1110\n"]
    outer = trial.load()
    assert (outer.same(0.7), outer.same(1), total(outer)) == (0.7, 1, 1110)
    assert outer.total.stats.cache_hits


def test_a_full_quota_does_not_fail_the_call(trial):
    outer, limits = trial.load(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        result = outer.same(0.7)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert [path.stat().st_size for path in trial.entries()] == [100]
    assert result == trial.load().same(0.7) == 0.7


def test_kernels_run_where_no_folder_can_be_written(trial, monkeypatch):
    (blocked := trial.folder / "__pycache__").touch()  # unlike a folder's mode, a file in the way also stops root
    monkeypatch.setenv("HOME", str(blocked))
    monkeypatch.setenv("XDG_CACHE_HOME", str(blocked))
    outer = trial.load()
    assert (outer.same(0.7), outer.same.stats.cache_path) == (0.7, None)


def test_a_kernel_does_not_inherit_fast_math_from_its_first_caller(trial):
    outer = trial.load()
    assert outer.fused(0.1, 10.0, 1.0) == outer.product_less(0.1, 10.0, 1.0) == 0.1 * 10.0 - 1.0


def test_a_leaf_counts_no_references(trial):
    outer = trial.load()
    assert outer.first(np.ones(1)) == 1
    assert "NRT_" not in outer.first.inspect_llvm(outer.first.signatures[0])
