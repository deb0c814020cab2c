"""The pytest plug-in. Every pytest run loads it, so it leaves heeler.testing for the suite to import."""

from __future__ import annotations

import sys
from collections import Counter
from collections.abc import Generator
from typing import Any

import pytest

_FRESH_START = "heeler_fresh_start"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("heeler", "distributed tests")
    group.addoption("--heeler-backend", help="the backend of tests that name none: gloo, nccl or none")
    group.addoption("--heeler-timeout", help="the time limit of tests that set none, such as 90s or off")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config: pytest.Config) -> None:
    """By now the suite has called configure(), so the flags win over it."""
    given = {name: config.getoption(f"heeler_{name}") for name in ("backend", "timeout")}
    flags = {name: value for name, value in given.items() if value is not None}
    if flags:
        from heeler.testing import configure

        try:
            configure(**flags)
        except ValueError as error:
            raise pytest.UsageError(f"heeler: {error}") from None


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    report = (yield).get_result()
    testing = sys.modules.get("heeler.testing")
    if testing is None:
        return
    reasons = testing._run.fresh_starts
    if reasons:
        setattr(report, _FRESH_START, reasons[-1])
        reasons.clear()
    if report.failed and call.excinfo and isinstance(call.excinfo.value, testing.Failure):
        # This process's traceback shows nothing but the harness, and the message has the rank's.
        report.longrepr = call.excinfo.getrepr(style="value", chain=False)
        failure, crash = call.excinfo.value, report.longrepr.reprcrash
        if crash is not None:
            crash.message = str(failure).partition("\n")[0]
            if failure.culprits and failure.culprits[0].file:
                crash.path, crash.lineno = failure.culprits[0].file, failure.culprits[0].line


def pytest_terminal_summary(terminalreporter: Any) -> None:
    reports = (report for reports in terminalreporter.stats.values() for report in reports)
    reasons = Counter(filter(None, (getattr(report, _FRESH_START, None) for report in reports)))
    for reason, count in reasons.items():
        tests = "1 test" if count == 1 else f"{count} tests"
        terminalreporter.write_line(
            f"heeler: {tests} started new interpreters, which is slow, because {reason}"
        )
