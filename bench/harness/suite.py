"""The one test that pytest runs, once for each row. `Session` supplies its arguments."""

from typing import Any

import pytest

from .measure import Disagreement, Result, measure
from .registry import Row


def test_row(row: Row, results: list[Result], benchmark: Any) -> None:
    benchmark.group = row.group
    try:
        with row.open() as contest:
            results.append(measure(row.id, contest, benchmark))
    except ModuleNotFoundError as error:
        if str(error.name).startswith(("ewfast", "bench")):
            raise
        pytest.skip(f"{error.name} is not installed")
    except Disagreement as error:
        results.append(Result(row.id, "disagrees", notes=[str(error)]))
        raise
