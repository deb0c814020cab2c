"""The README's chart: each peer's time beside heeler's."""

from __future__ import annotations

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.results import HEELER, Row
from bench.table import digits, quantity

OURS, THEIRS = "#1565c0", "#b0bec5"
LABEL_ROOM = 1.45


def draw(rows: list[Row], path: Path) -> None:
    shown = [row for row in rows if row.chart_label and row.peers]
    if not shown:
        return
    heights = [1 + len(row.peers) for row in shown]
    figure = Figure(figsize=(7.5, 0.2 * sum(heights) + 0.32 * len(shown)), layout="constrained")
    panels = figure.subplots(len(shown), squeeze=False, height_ratios=heights)[:, 0]
    for row, panel in zip(shown, panels):
        names = [HEELER, *row.peers]
        medians = [row.median(name) for name in names]
        labels = [quantity(median, row.unit) for median in medians]
        labels[0] += f", {digits(row.advantage(row.peers[0]))} times faster than {row.peers[0]}"
        bars = panel.barh(names, medians, color=[OURS] + [THEIRS] * len(row.peers))
        panel.bar_label(bars, labels, padding=4, fontsize=9)
        panel.set_title(row.chart_label, loc="left", fontsize=10, fontweight="bold", pad=3)
        panel.set(xlim=(0, max(medians) * LABEL_ROOM), xticks=[], frame_on=False)
        panel.tick_params(length=0, labelsize=9)
        panel.invert_yaxis()
    with matplotlib.rc_context({"svg.hashsalt": "heeler", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
