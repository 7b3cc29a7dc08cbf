"""The README and the manual: their code runs, prints what they say, and builds into a site."""

import re
import shutil
import subprocess
import sys
import textwrap
from contextlib import nullcontext
from pathlib import Path

import matplotlib
import pytest
from matplotlib import pyplot

import geomsindy as gs

matplotlib.use("Agg")
ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"^ *```python\n(?P<code>.*?)^ *```\n(?:\s*```text\n(?P<output>.*?)^ *```$)?", re.DOTALL | re.MULTILINE
)
WARNS = re.compile(r"^ *Warning: |#.*\bwarn", re.MULTILINE)


def lines(text):
    return [line.rstrip() for line in textwrap.dedent(text).rstrip().splitlines()]


def run_page(page, capsys):
    """Run the blocks in order, in one namespace. A block must warn exactly if its output or a comment says so."""
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start("code"))
        with pytest.warns(gs.IdentificationWarning) if WARNS.search(block[0]) else nullcontext():
            exec(compile("\n" * line + textwrap.dedent(block["code"]), str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if block["output"] is not None:
            assert lines(printed) == lines(block["output"]), f"The block at {page.name}:{line} printed:\n{printed}"


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "```python" in page.read_text(encoding="utf-8")],
    ids=lambda page: page.relative_to(ROOT).as_posix(),
)
def test_the_code_prints_what_the_page_says(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    run_page(page, capsys)
    pyplot.close("all")


def test_a_wrong_output_is_noticed(tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\nThen:\n\n```python\nprint(x + 1)\n```\n\n```text\n3\n```\n")
    with pytest.raises(AssertionError, match=r"page\.md:7 printed"):
        run_page(page, capsys)


def test_a_warning_that_is_promised_but_not_raised_is_noticed(tmp_path, capsys):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1  # warns\n```\n")
    with pytest.raises(pytest.fail.Exception, match="DID NOT WARN"):
        run_page(page, capsys)


def test_every_page_is_in_the_navigation():
    listed = re.findall(r": (\S+\.md)$", (ROOT / "mkdocs.yml").read_text(encoding="utf-8"), re.MULTILINE)
    assert sorted(ROOT / "docs" / name for name in listed) == PAGES[1:]


def test_the_site_builds_in_strict_mode_and_lists_every_public_name(tmp_path):
    # Zensical writes only inside the folder of its settings.
    shutil.copy(ROOT / "mkdocs.yml", tmp_path)
    for folder in ("docs", "geomsindy"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    command = [sys.executable, "-m", "zensical", "build", "--strict"]
    build = subprocess.run(command, cwd=tmp_path, capture_output=True, encoding="utf-8")
    assert build.returncode == 0, build.stdout + build.stderr
    reference = (tmp_path / "site" / "api" / "index.html").read_text(encoding="utf-8")
    documented = re.findall(r'(?:id="geomsindy\.(?:\w+\.)*|<p><code>(?=\w+</code> is another name))(\w+)', reference)
    names = {*gs.__all__, *gs.plotting.__all__, *gs.systems.__all__} - {"plotting", "systems"}
    assert sorted(name for name in names - set(documented) if not name.startswith("_")) == []
