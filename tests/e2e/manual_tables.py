"""Reads the tables of the manual's pages, so that tests can compare them with the product."""

import re

from harness import ROOT

REFERENCE = ROOT / "docs/reference"


def cells(line):
    return [cell.strip().replace("\\|", "|") for cell in re.split(r"(?<!\\)\|", line)[1:-1]]


def tables(page):
    """Each table as the last line of text before it, and its rows keyed by their column's heading."""
    for caption, table in re.findall(r"^([^|\n].*)\n+((?:\|.*\n)+)", page.read_text(), re.MULTILINE):
        headings, _, *rows = map(cells, table.splitlines())
        assert all(len(row) == len(headings) for row in rows), f"{page.name}: a ragged table after {caption}"
        yield caption, [dict(zip(headings, row)) for row in rows]


def code_in(text):
    return re.findall(r"`([^`]+)`", text)
