"""The vector mathematics against NumPy and SciPy, and the movers against guard values."""

import numpy as np
import pytest
from scipy import special as sp

from ewfast.families import elementwise
from ewfast_kernels import simd, special
from ewfast_kernels.traversal import cpu
from ewfast_kernels.traversal.stage import Grid, Kind, Role, stage

SPECIALS = [0.0, -0.0, -1.0, -2.0, 1.0, np.nan, np.inf, -np.inf, 5e-324, 1e-310, 1.7e308]


@stage(x=Role(Kind.READ, 2), out=Role(Kind.WRITE, 15))
def evaluate(x, out):
    for t in range(len(x)):
        a, b, row = x[t][0], x[t][1], out[t]
        row[0], row[1], row[2], row[3] = simd.log(a), simd.log1p(a), simd.exp(a), simd.expm1(a)
        row[4], row[5] = simd.sincos(a)
        row[6], row[7] = simd.atan2(a, b), special.lgamma(a)
        row[8], row[9] = special.polygamma_tails(a)
        row[10], row[11], row[12] = special.bessel_ratio(a)
        row[13], row[14] = special.log_i0_scaled(a), special.log_rising(a, b)
    return True


def at(column, a, b=1.0):
    x = np.stack(np.broadcast_arrays(a, b), axis=-1)
    return elementwise.apply(evaluate, {"x": x}, "out")[0][:, column]


@pytest.mark.parametrize("column, function", list(enumerate([np.log, np.log1p, np.exp, np.expm1])))
def test_logs_and_exponentials_match_numpy(column, function, rng):
    wide = np.exp(rng.uniform(-740, 709, 5000))
    x = np.concatenate(
        [SPECIALS, wide, -wide, rng.normal(1, 0.3, 5000), rng.uniform(-746, 710, 5000)]
    )
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(at(column, x), function(x), rtol=9e-16, atol=5e-324)


def test_angles_match_numpy(rng):
    x = rng.normal(size=5000) * 10.0 ** rng.uniform(-5, 11, 5000)
    np.testing.assert_allclose(at(4, x), np.sin(x), rtol=0, atol=3e-16)
    np.testing.assert_allclose(at(5, x), np.cos(x), rtol=0, atol=3e-16)
    other = rng.permutation(x)
    np.testing.assert_allclose(at(6, x, other), np.arctan2(x, other), rtol=1e-15)


def test_gamma_functions_match_scipy(rng):
    x = np.concatenate([10.0 ** rng.uniform(-100, 100, 2000), rng.uniform(0, 30, 2000)])
    np.testing.assert_allclose(at(7, x), sp.gammaln(x), rtol=1e-14, atol=1e-14)
    np.testing.assert_allclose(np.log(x) - at(8, x), sp.digamma(x), rtol=1e-14, atol=1e-14)
    np.testing.assert_allclose(at(9, x) + 1 / x, sp.polygamma(1, x), rtol=1e-14)
    np.testing.assert_allclose(at(14, x, 2.0), np.log(x) + np.log1p(x), rtol=1e-13, atol=1e-13)


def test_bessel_functions_match_scipy(rng):
    x = np.concatenate([10.0 ** rng.uniform(-9, 3, 2000), rng.uniform(20, 30, 500)])
    ratio = sp.i1e(x) / sp.i0e(x)
    np.testing.assert_allclose(at(10, x), ratio / x, rtol=1e-14)
    np.testing.assert_allclose(at(11, x), 1 - ratio, rtol=1e-11)
    np.testing.assert_allclose(at(12, x), 1 - ratio / x - ratio**2, rtol=1e-8)
    np.testing.assert_allclose(at(13, x), np.log(sp.i0e(x)), rtol=1e-14, atol=1e-14)


@stage(x=Role(Kind.READ, 2), out=Role(Kind.WRITE, 2), total=Role(Kind.RESULT))
def swap(x, out, total):
    for t in range(len(x)):
        out[t][0], out[t][1] = x[t][1], x[t][0]
        total[0][0] += simd.where(x[t][0] == x[t][0], x[t][0], 0.0)
    return True


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i2", "u1"])
def test_movers_touch_only_their_own_elements(dtype, rng):
    guard = 99
    for _ in range(60):
        shape = (
            rng.choice([1, 7, 8, 70, 203]),
            *rng.choice([1, 3, 5, 8, 17, 46], rng.integers(3)),
            2,
        )
        inner = tuple(slice(2, -2) if rng.random() < 0.8 else slice(-3, 1, -1) for _ in shape)
        order = rng.permutation(len(shape))

        def guarded(kind, shape=shape, order=order):
            return np.full([shape[axis] + 4 for axis in order], guard, kind).transpose(
                order.argsort()
            )

        source, target = guarded(dtype), guarded("f4" if dtype == "f4" else "f8")
        source[inner] = rng.integers(0, 50, shape)
        total = np.empty((*shape[1:-1], 1))
        arrays = {"x": source[inner], "out": target[inner], "total": total}
        assert cpu.scan(swap, Grid(shape[0], shape[1:-1]), arrays)
        np.testing.assert_array_equal(target[inner], source[inner][..., ::-1])
        np.testing.assert_array_equal(total[..., 0], source[inner][..., 0].sum(axis=0))
        target[inner] = guard
        assert (target == guard).all()


def test_ragged_series_keep_to_their_own_rows(rng):
    lengths = rng.choice([0, 1, 9, 64, 300], 43)
    offsets = np.concatenate([[0], lengths.cumsum()])
    x = np.asfortranarray(rng.integers(0, 50, (offsets[-1], 2)).astype(float))
    out, total = np.full((len(x) + 16, 2), 99.0, order="F"), np.empty((43, 1))
    assert cpu.scan(swap, Grid(300, (43,), offsets), {"x": x, "out": out[8:-8], "total": total})
    np.testing.assert_array_equal(out[8:-8], x[:, ::-1])
    assert (out[:8] == 99).all() and (out[-8:] == 99).all()
    np.testing.assert_array_equal(total[:, 0], [p.sum() for p in np.split(x[:, 0], offsets[1:-1])])


def test_an_array_that_does_not_fit_the_grid_is_refused():
    arrays = {"x": np.zeros((4, 3, 2)), "out": np.zeros((4, 1, 2))}
    with pytest.raises(ValueError, match="out has shape"):
        cpu.scan(swap, Grid(4, (3,)), arrays)
