"""The shorter compiler pipeline gives what plain Python gives, and frees what it should."""

import sys

import numpy as np
import pytest

from ewfast_kernels.jit import inline, kernel


@inline
def _corners(table, row):
    return table[row, -1] + table[-1][0], len(table[row])


@kernel
def _plain_cases(table, a, b):
    out, counts = np.zeros((2, 4)), np.zeros(2, np.int8)
    out[0, 0], counts[-1] = _corners(table, -2)
    out[0, 1], out[0, 2], out[0, -1] = min(a, b), max(a, b), max(b, a, 1.0)
    out[1][0], out[1][1], out[1][2] = int(-a), np.sqrt(np.exp(np.log(a))), np.isnan(b)
    return out, counts


@pytest.mark.parametrize("b", [-3.0, 7.0, np.nan])
def test_indexing_and_builtins_act_as_in_python(b):
    arguments = np.arange(12.0).reshape(3, 4), 2.5, b
    for ours, theirs in zip(
        _plain_cases(*arguments), _plain_cases.py_func(*arguments), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, rtol=1e-15, strict=True)


@kernel
def _row_of_either(table, rows, columns):
    chosen = table
    for _ in range(min(rows, 1)):
        chosen = np.zeros((rows, columns))
    return chosen[0], table[1]


def test_a_returned_view_holds_its_array_and_nothing_else_does():
    table = np.ones((2, 3))
    _row_of_either(table, 0, 0)
    before = sys.getrefcount(table)
    borrowed, made = _row_of_either(table, 0, 0), _row_of_either(table, 2, 3)
    assert sys.getrefcount(table) > before
    assert [row.tolist() for row in (*borrowed, *made)] == [[1] * 3, [1] * 3, [0] * 3, [1] * 3]
    del borrowed, made
    assert sys.getrefcount(table) == before


@pytest.mark.parametrize("shape", [(2, -1), (2**40, 2**40)])
def test_an_impossible_shape_is_refused(shape):
    with pytest.raises(ValueError, match="shape"):
        _row_of_either(np.ones((2, 3)), *shape)
