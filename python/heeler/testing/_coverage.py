"""Measures the ranks with the runner's coverage.py settings, and adds what they ran to the runner's data."""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import Any


def _running() -> Any:
    coverage = getattr(sys.modules.get("coverage"), "Coverage", None)
    return coverage and coverage.current()


def runners_config() -> Any:
    return _running() and _running().config


def start(config: Any, data_file: Path) -> Any:
    if not config:
        return None
    from coverage import Coverage

    while inherited := _running():
        inherited.stop()
    measurement = Coverage(config_file=False)
    measurement.config = config
    measurement.set_option("run:data_file", str(data_file))
    measurement.set_option("run:parallel", False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That modules have been imported already.
        measurement.start()
    return measurement


def stop(measurement: Any) -> dict[str, tuple[list[Any], str]] | None:
    """For each file that ran, its lines or arcs, and the plug-in that traced it."""
    if measurement is None:
        return None
    measurement.stop()
    data = _data(measurement)
    read = data.arcs if data.has_arcs() else data.lines
    return {file: (ran, data.file_tracer(file)) for file in data.measured_files() if (ran := read(file))}


def merge(files: dict[str, tuple[list[Any], str]] | None) -> None:
    if not files or not _running():
        return
    data = _data(_running())
    add = data.add_arcs if _running().get_option("run:branch") else data.add_lines
    add({file: ran for file, (ran, _) in files.items()})
    data.add_file_tracers({file: tracer for file, (_, tracer) in files.items() if tracer})


def _data(measurement: Any) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That nothing has been measured, which is too early to say.
        return measurement.get_data()
