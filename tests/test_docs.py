"""Each page's examples run in order, in an empty folder.

`sh` blocks are commands, `python` blocks share their names, and a `toml` block whose first line
names a file is saved under that name. `console` blocks (installing, servers) are not run.
"""

import re
import shlex
from pathlib import Path

import pytest
from papers import as_pubmed, as_ris, papers

from oddsmith import demo
from oddsmith.cli import app
from oddsmith.recipes import schema

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem
)
def test_the_examples_run(page, run, monkeypatch):
    monkeypatch.setattr(demo, "BUDGET", 1)
    demo.write_files(Path("oddsmith-demo"))
    screened = papers(300)
    Path("included.ris").write_text(as_ris(screened.filter(y=1)))
    Path("excluded.ris").write_text(as_ris(screened.filter(y=0)))
    Path("unread.nbib").write_text(as_pubmed(papers(100, 1)))
    names = {}
    for language, code in BLOCK.findall(page.read_text()):
        code = re.sub(r"(time.budget[ =])\d+", r"\g<1>2", code)
        if language == "python":
            exec(code, names)
        elif language == "toml":
            Path(code.split()[1]).write_text(code)
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else []:
            program, *arguments = shlex.split(line, comments=True)
            assert program == "oddsmith"
            if ">" in arguments:
                Path(arguments[-1]).write_text(run(*arguments[:-2]))
            else:
                assert run(*arguments, *["--encoder", "none"] * ("--included" in arguments))


def test_links_lead_somewhere():
    links = [(p, link) for p in PAGES for link in re.findall(r"\]\(([^)#]+)", p.read_text())]
    assert [link for page, link in links if not (page.parent / link).exists()] == []


def test_every_option_and_recipe_setting_is_documented(run):
    commands = (ROOT / "docs/commands.md").read_text()
    helps = [run(command.callback.__name__, "--help") for command in app.registered_commands]
    options = set(re.findall(r"^  (--[\w-]+)", "".join(helps), re.MULTILINE))
    assert {option for option in options if option not in commands} == set()
    words = set(re.findall(r"\w+", (ROOT / "docs/recipes.md").read_text()))
    sections = [one for one in schema.Section.__subclasses__() if one is not schema.FeatureSpec]
    assert {name for section in sections for name in section.model_fields} - words == set()
