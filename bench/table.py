"""The results as a Markdown table."""

from __future__ import annotations

from bench.results import HEELER, Row

SCALES: dict[str, list[tuple[float, str]]] = {
    "s": [(1, " s"), (1e-3, " ms"), (1e-6, " µs"), (1e-9, " ns")],
    "/s": [(1e6, " M/s"), (1e3, " k/s"), (1, "/s")],
    "kB": [(1e3, " MB"), (1, " kB"), (1e-3, " B")],
    "kB/s": [(1e3, " MB/s"), (1, " kB/s"), (1e-3, " B/s")],
    "%": [(1, "%")],
}
HEADING = "| Measure | heeler | Beside it | Goal | Met |\n|---|---|---|---|---|"


def digits(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.{3 if abs(value) >= 1 else 2}g}"


def scale_for(value: float, unit: str) -> tuple[float, str]:
    scales = SCALES.get(unit, [(1, f" {unit}")])
    return next((scale for scale in scales if abs(value) >= scale[0]), scales[-1])


def quantity(value: float, unit: str) -> str:
    scale, suffix = scale_for(value, unit)
    return digits(value / scale) + suffix


def with_spread(row: Row, name: str) -> str:
    scale, _ = scale_for(row.median(name), row.unit)
    least, most = (digits(pick(row.samples[name]) / scale) for pick in (min, max))
    return quantity(row.median(name), row.unit) + (f" ({least} to {most})" if least != most else "")


def describe_peer(row: Row, peer: str) -> str:
    ratio = f", **{digits(row.advantage(peer))}x**" if row.times_better else ""
    return f"{peer} {with_spread(row, peer)}{ratio}"


def goal(row: Row) -> str:
    if row.bound is not None:
        return f"{'≥' if row.higher_is_better else '≤'} {quantity(row.bound, row.unit)}"
    return f"{row.times_better:g}x" if row.times_better else ""


def line(row: Row) -> str:
    related = [f"{label} {quantity(value, row.unit)}" for label, value in row.beside.items()]
    peers = "; ".join([describe_peer(row, peer) for peer in row.peers] + related)
    met = {True: "yes", False: "**no**", None: ""}[row.met]
    return f"| {row.title} | {with_spread(row, HEELER)} | {peers} | {goal(row)} | {met} |"


def table(rows: list[Row]) -> str:
    notes = dict.fromkeys(note for row in rows for note in row.notes)
    return "\n\n".join(["\n".join([HEADING, *map(line, rows)]), *notes]) + "\n"
