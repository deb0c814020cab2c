"""Holds docs/reference/python.md to the code, in both directions."""

import re
from pathlib import Path

import pytest
from harness import ROOT

TEXT = (ROOT / "docs/reference/python.md").read_text()
ROWS = {
    module: re.findall(r"^\| (`.*?) \| (.*) \| (.*) \|$", table, re.MULTILINE)
    for module, table in re.findall(r"^## `(.*?)`\n(.*?)(?=^## |\Z)", TEXT, re.MULTILINE | re.DOTALL)
}


def test_the_page_has_every_public_module():
    package = ROOT / "python/heeler"
    sources = [*package.glob("[!_]*.py"), *(path.parent for path in package.glob("[!_]*/__init__.py"))]
    assert set(ROWS) == {"heeler", *(f"heeler.{path.stem}" for path in sources)}


@pytest.mark.parametrize(
    "module", ["heeler", "heeler.testing", pytest.param("heeler.torch", marks=pytest.mark.torch)]
)
def test_the_page_has_the_names_and_parameters_of_the_code_and_no_others(lab, module):
    done = lab.python(Path(__file__).with_name("public_names.py"), module)
    assert done.code == 0, done
    listed = [entry for names, _, _ in ROWS[module] for entry in re.findall(r"`(.*?)`", names)]
    assert sorted(listed) == sorted(done.stdout.splitlines())


@pytest.mark.parametrize("module", ROWS)
def test_each_name_is_on_the_page_that_its_row_links_to(module):
    for names, _, link in ROWS[module]:
        page = ROOT / "docs/reference" / re.fullmatch(r"\[.*\]\(([\w-]+\.md)(#.*)?\)", link)[1]
        for name in re.findall(r"`(?:\w+\.)?(\w+)[^`]*`", names):
            assert re.search(rf"\b{name}\b", page.read_text()), f"{page.name} does not mention {name}"
