"""Runs the python and sh blocks of each page, top to bottom, in an empty folder that holds tumours.csv."""

import os
import re
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest
from sklearn.datasets import load_breast_cancer

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
INSTALLING = re.compile(r"\bpip install\b|-m venv\b|^git clone\b|^cd dlmdist\b|bin/activate\b")
MAKING = re.compile(r"^make ([\w-]+)")
BENCHMARK = re.compile(r"\bbenchmarks/[\w/]+\.\w+")

# Runs each block when its turn comes, in one interpreter, so that later python blocks see the names of earlier ones.
DRIVER = """
import subprocess
if __name__ == "__main__":
    for language, code in {blocks!r}:
        if language == "sh":
            subprocess.run(["bash", "-euc", code], check=True)
        else:
            exec(compile(code, "<page>", "exec"), globals())
"""


def blocks_of(text):
    return [(language, re.sub(f"(?m)^{indent}", "", code)) for indent, language, code in BLOCK.findall(text)]


def runnable(script):
    """The script without the commands that are too slow to run, for which it checks that what they name exists."""
    kept = []
    for line in script.replace("\\\n", " ").splitlines():
        if target := MAKING.search(line):
            assert re.search(rf"(?m)^{target[1]}:", (ROOT / "Makefile").read_text()), f"no such target: {line}"
        elif benchmark := BENCHMARK.search(line):
            assert (ROOT / benchmark[0]).is_file(), f"no such script: {line}"
        elif not INSTALLING.search(line):
            kept.append(line.replace(".venv/bin/", ""))
    return "\n".join(kept)


def run_page(text, folder):
    blocks = [(language, runnable(code) if language == "sh" else code) for language, code in blocks_of(text)]
    joined = [(language, "\n".join(code for _, code in run)) for language, run in groupby(blocks, lambda b: b[0])]
    driver, work = folder / "page.py", folder / "work"
    driver.write_text(DRIVER.format(blocks=joined))
    work.mkdir()
    bundle = load_breast_cancer(as_frame=True)
    bundle.data.assign(diagnosis=bundle.target_names[bundle.target]).to_csv(work / "tumours.csv", index=False)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 900}
    return subprocess.run([sys.executable, driver], cwd=work, env={**os.environ, "PATH": path}, **options)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_runs(page, tmp_path):
    result = run_page(page.read_text(), tmp_path)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    links = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text()))
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("block", ["sh\nfalse\ntrue", "python\nassert 1 == 2"])
def test_a_broken_block_fails_its_page(block, tmp_path):
    assert run_page(f"Words.\n\n```{block}\n```\n", tmp_path).returncode != 0
