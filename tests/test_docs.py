"""The manual's examples run: a page's blocks from top to bottom, in one namespace and a scratch folder."""

import doctest
import re
from pathlib import Path

import pytest

from nanlearn.cli.app import COMMANDS

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```(?P<language>python|pycon)\n(?P<code>.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]


def run_page(page):
    text, namespace = page.read_text("utf-8"), {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        line = text.count("\n", 0, block.start("code"))
        if block["language"] == "python":
            # Padded, so that a traceback gives the page's own line.
            exec(compile("\n" * line + block["code"], page, "exec"), namespace)
            continue
        test = doctest.DocTestParser().get_doctest(block["code"], namespace, page.name, str(page), line)
        runner = doctest.DocTestRunner(
            verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        )
        report = []
        result = runner.run(test, out=report.append, clear_globs=False)
        assert not result.failed, "".join(report)
        namespace.update(test.globs)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def test_blocks_share_their_names_and_a_wrong_output_fails(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n```pycon\n>>> y = x + 1\n```\n```pycon\n>>> y\n3\n```\n")
    with pytest.raises(AssertionError, match=r"line 8(?s:.*)Got:\s+2"):
        run_page(page)


def test_every_command_is_in_the_manual():
    text = (ROOT / "docs/cli.md").read_text("utf-8")
    assert [command.__name__ for command in COMMANDS if f"| `nanlearn {command.__name__}" not in text] == []
