"""Runs the python and sh blocks of each page, top to bottom, in an empty folder that holds tumours.csv.

A block marked `text output` shows what the block before it prints. With DLMDIST_REWRITE_DOCS=1, as `make docs` sets it,
those blocks and the pictures in docs/ are rewritten from the run. They are not compared with it, because another
processor may round differently and lead the search to another list.
"""

import os
import re
import shutil
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|sh)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
SHOWN = re.compile(r"^```text output\n(.*?)^```", re.MULTILINE | re.DOTALL)
END_OF_BLOCK = "end of a block's output"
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


def marked(language, code):
    return f'{runnable(code)}\necho "{END_OF_BLOCK}"' if language == "sh" else f'{code}\nprint("{END_OF_BLOCK}")'


def run_page(text, folder, tumours):
    blocks = [(language, marked(language, code)) for language, code in blocks_of(text)]
    joined = [(language, "\n".join(code for _, code in run)) for language, run in groupby(blocks, lambda b: b[0])]
    driver, work = folder / "page.py", folder / "work"
    driver.write_text(DRIVER.format(blocks=joined))
    work.mkdir()
    shutil.copy(tumours, work)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 900}
    environment = {**os.environ, "PATH": path, "PYTHONUNBUFFERED": "1"}
    return subprocess.run([sys.executable, driver], cwd=work, env=environment, **options)


def with_output(text, printed):
    """The page with what its blocks printed in the places that show output."""
    outputs = printed.split(f"{END_OF_BLOCK}\n")

    def shown(match):
        output = outputs[len(blocks_of(text[: match.start()])) - 1]
        assert output.strip(), f"the block before this output prints nothing: {match[1]}"
        return "```text output\n" + "".join(f"{line.rstrip()}\n" for line in output.splitlines()) + "```"

    return SHOWN.sub(shown, text)


@pytest.fixture(scope="module")
def tumours(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, ROOT / "examples" / "demo_data.py", folder], check=True)
    return folder / "tumours.csv"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_block_runs(page, tmp_path, tumours):
    result = run_page(page.read_text(), tmp_path, tumours)
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr[-4000:]
    fresh = with_output(page.read_text(), result.stdout)
    if os.environ.get("DLMDIST_REWRITE_DOCS"):
        assert "\n0 rules" not in fresh, "an example now finds no rule, so it needs other settings"
        page.write_text(fresh)
        for picture in (tmp_path / "work").glob("*.png"):
            if f"{picture.name})" in fresh:
                shutil.copy(picture, ROOT / "docs")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)", prose(page)):
        linked = page.parent / target if target else page
        if not linked.exists() or (anchor and anchor not in anchors(linked)):
            broken.append(f"{target}#{anchor}")
    assert broken == []


def prose(page):
    return re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("block", ["sh\nfalse\ntrue", "python\nassert 1 == 2"])
def test_a_broken_block_fails_its_page(block, tmp_path, tumours):
    assert run_page(f"Words.\n\n```{block}\n```\n", tmp_path, tumours).returncode != 0
