"""Follows each guide word for word. cluster/test_slurm.py follows the one that needs Slurm."""

import pytest
from guide import GUIDES, files_of, follow, shows
from harness import ROOT

PAGES = sorted(GUIDES.glob("*.md"))


def case(page):
    text = page.read_text()
    marks = pytest.mark.torch if "import torch" in text or "-- torchrun" in text else ()
    return pytest.param(page, id=page.stem, marks=marks)


@pytest.mark.parametrize("page", [case(page) for page in PAGES if page.stem != "cluster"])
def test_a_guide_works_as_it_is_written(lab, page):
    follow(page, lab)


def test_the_guides_are_short():
    assert sum(len(page.read_text().split()) for page in PAGES) < 7000


@pytest.mark.parametrize("name", ["job.sbatch", "indexed-job.yaml"])
def test_the_cluster_guide_shows_the_examples_that_are_tested(name):
    assert files_of(GUIDES / "cluster.md")[name] == (ROOT / "examples/clusters" / name).read_text()


def test_output_may_differ_in_its_times_but_not_in_its_rank_or_line():
    shown = "rank 1 is stuck at a.py:9 (for 5.1 s)\n...\n  cause  code: ...\n"
    output = "start\nrank 1 is stuck at a.py:9 (for 2 min)\nwhy\n  cause    code: a bug\n"
    assert shows(output, shown)
    for right, wrong in (("rank 1", "rank 0"), (":9", ":10"), ("code", "disk")):
        assert not shows(output.replace(right, wrong), shown)
