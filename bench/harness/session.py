"""Running rows under pytest-benchmark."""

import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from . import report
from .measure import Result
from .registry import Row


class Session:
    """A pytest plugin that hands out the rows and gathers their results."""

    def __init__(self, rows: Sequence[Row], folder: Path) -> None:
        self.rows, self._folder, self._next_report = rows, folder, 0.0
        self.results: list[Result] = []

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        cases = [pytest.param(row, id=row.id) for row in self.rows]
        metafunc.parametrize("row", cases)

    @pytest.fixture(name="results")
    def _results(self) -> list[Result]:
        return self.results

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: Any) -> Generator[None, None, None]:
        row, before = item.callspec.params["row"], len(self.results)
        start = time.perf_counter()
        try:
            yield
        except pytest.skip.Exception as reason:
            self.results.append(Result(row.id, "skipped", notes=[str(reason)]))
            raise
        except Exception as error:
            if len(self.results) == before:
                self.results.append(Result(row.id, "failed", notes=[repr(error)]))
            raise
        finally:
            if len(self.results) > before:
                self.results[-1].seconds = time.perf_counter() - start
                self._report()

    def _report(self) -> None:
        """So that a run that is killed leaves its results. Short rows share a writing."""
        if (start := time.process_time()) >= self._next_report or self.results[-1].seconds > 2:
            report.write(self.results, self._folder, chart=False)
            self._next_report = start + 100 * (time.process_time() - start)

    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        if report.when == "call" and report.passed:
            status = self.results[-1].status
            return status, ".", status
        return None


def run(rows: Sequence[Row], folder: Path, options: Sequence[str] = ()) -> tuple[list[Result], int]:
    """Measure the rows and write the reports. Returns the results and pytest's exit code."""
    session = Session(rows, folder)
    suite = Path(__file__).with_name("suite.py")
    quiet = ["--no-header", "--tb=short", "--disable-warnings", "--benchmark-quiet"]
    plain = ["-p", "no:cacheprovider", "-p", "no:xdist", "-o", "filterwarnings="]
    code = pytest.main([str(suite), "-v", *quiet, *plain, *options], plugins=[session])
    if session.results:  # those of an interrupted run too
        report.write(session.results, folder)
    return session.results, int(code)
