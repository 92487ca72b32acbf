"""Runs every example in the docs, a page at a time, in a folder that holds only scenarios/.

A fence with title="name" is a file. Otherwise python and sh are run, and yaml is validated as a
change to the quickstart. `<!-- slow -->` before a fence leaves it to the slow tests, and
`<!-- needs: what -->` to the reader. The example before an `output` fence must print that text,
though it may print more, and break its lines elsewhere.
"""

import os
import re
import shutil
import subprocess
import sys
from itertools import zip_longest
from pathlib import Path

import pytest

from netsim.experiment.source import Source, read_yaml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
COSTLY = ("real-sites", "leaks-and-liars", "fewest-bytes")  # pages that are left to CI
FENCE = re.compile(
    r"^(?:<!-- (?P<mark>slow|needs:[^\n]*?) -->\n+)?"
    r'```(?P<language>\w*)(?: title="(?P<title>[^"]+)")?\n(?P<code>.*?)^```$',
    re.MULTILINE | re.DOTALL,
)


def examples(page, slow):
    """Each fence to be run, with the text that it should print."""
    fences = list(FENCE.finditer(page.read_text(encoding="utf-8")))
    for fence, after in zip_longest(fences, fences[1:]):
        wanted = fence["title"] or fence["language"] in ("python", "sh", "yaml")
        if wanted and fence["mark"] in (None, "slow" if slow else None):
            yield fence, after["code"] if after and after["language"] == "output" else ""


def cases():
    for page in PAGES:
        if any(examples(page, slow=False)):
            marks = pytest.mark.ci if page.stem in COSTLY else ()
            yield pytest.param(page, False, id=page.stem, marks=marks)
        if any(fence["mark"] for fence, _ in examples(page, slow=True)):
            marks = pytest.mark.ci if page.stem == "own-models" else pytest.mark.slow
            yield pytest.param(page, True, id=f"{page.stem}-in-full", marks=marks)


@pytest.mark.parametrize(("page", "slow"), list(cases()))
def test_examples_run(page, slow, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "scenarios", tmp_path / "scenarios")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    names = {"__name__": "example"}
    for fence, expected in examples(page, slow):
        code, printed = fence["code"], ""
        if fence["title"]:
            Path(fence["title"]).parent.mkdir(parents=True, exist_ok=True)
            Path(fence["title"]).write_text(code, encoding="utf-8")
        elif fence["language"] == "python":
            exec(compile(code, page.name, "exec"), names)
            printed = capsys.readouterr().out
        elif fence["language"] == "sh":
            done = subprocess.run(["bash", "-ec", code], capture_output=True, text=True)
            assert done.returncode == 0, f"{code}\n{done.stdout}\n{done.stderr}"
            printed = done.stdout
        else:
            quickstart = Source.of("scenarios/quickstart.yaml").values
            assert Source(quickstart | read_yaml(code, page.name)[0]).parse()
        assert " ".join(expected.split()) in " ".join(printed.split()), printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", page.read_text(encoding="utf-8"))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor and path.parent.name != "reference":  # whose headings `zensical build` checks
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
