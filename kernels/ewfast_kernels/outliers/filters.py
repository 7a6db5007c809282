"""How an outlier shows in the residuals, for every position at once, in one pass.

About its anchor the predictor is linear, gaps, sizes and its start included. With z the data and
m the filter, the residual is z − B·m, and the next m is C·m + G·z. In steady state that is the
ARMA(1,1) form. An outlier adds to z from its position on, and decays by a factor per step: 0 if it
is additive, 1 for a level shift. An innovational outlier adds to one residual only.
"""

import math

import numpy as np

from ..jit import inline, kernel
from ..stages.rows import KNOWN, SIZE, TIME

KINDS = "additive", "level_shift", "temporary_change", "innovational"  # ties go to the first
ADDITIVE, LEVEL_SHIFT, TEMPORARY, INNOVATIONAL, N_KINDS = range(5)
# Per step: the filter, then the residual's size, its precision and its share of a third cumulant.
B, C, G, COUNT, PRECISION, SKEW, FILTER_ROWS = range(7)


@inline
def flushed(value: float) -> float:
    return value if abs(value) > 1e-150 else 0.0  # denormals are slow, and never decay to 0


@inline
def kind_decay(kind: int, decay: float) -> float:
    return decay if kind == TEMPORARY else 1.0 * (kind == LEVEL_SHIFT)


@inline
def linearise(
    rows: np.ndarray, start: int, rate: float, share: float, anchored: bool, f: np.ndarray
) -> None:
    """Fill in the filter and COUNT for the series that begins at `start`.

    The process moves on unseen in a gap. That adds `doubt` to the variance of m, and so the
    residuals after a gap count for less.
    """
    doubt = 0.0
    weight, full, last_size = 0.0, 0.0, 0.0  # D and A of `recursion`
    for t in range(f.shape[1]):
        size, known, started = rows[SIZE, start + t], rows[KNOWN, start + t], last_size > 0.0
        expected = 0.0
        if started:
            decay = math.exp(rate * (rows[TIME, start + t - 1] - rows[TIME, start + t]))
            weight, full = decay * weight, decay * full
            expected = known if known == known else last_size
        unseen = (1.0 - share) * expected
        f[B, t] = full / (full + unseen) if unseen > 0.0 else 1.0 * started
        f[COUNT, t] = size / (1.0 + size * f[B, t] ** 2 * doubt) if started or anchored else 0.0
        if size > 0.0:
            f[C, t], f[G, t] = weight / (weight + size), share * size / (weight + size)
            weight, full, last_size = weight + size, full + size, size
        else:
            weight, full, f[C, t], f[G, t] = weight + unseen, full + expected, f[B, t], 0.0
        doubt = flushed(f[C, t] ** 2 * doubt)
        if size == 0.0 and expected > 0.0:
            doubt += expected * (share / full) ** 2


@kernel
def respond(f: np.ndarray, decay: float, pulses: np.ndarray, out: np.ndarray) -> None:
    """Write the effects on the data and on the residuals of `pulses`, by kind and position."""
    level = change = carried = m = 0.0
    for t in range(f.shape[1]):
        level += pulses[LEVEL_SHIFT, t]
        change = flushed(decay * change) + pulses[TEMPORARY, t]
        shock = f[B, t] * carried + pulses[INNOVATIONAL, t]
        carried = flushed(f[C, t] * carried + f[G, t] * shock)
        z = pulses[ADDITIVE, t] + level + change
        out[0, t], out[1, t] = z + shock, z - f[B, t] * m + pulses[INNOVATIONAL, t]
        m = flushed(f[C, t] * m + f[G, t] * z)


@kernel
def correlate(f: np.ndarray, decay: float, residuals: np.ndarray, out: np.ndarray) -> None:
    """Each candidate's weighted inner product with `residuals`."""
    through_m = level = change = 0.0
    for t in range(f.shape[1] - 1, -1, -1):
        own = f[PRECISION, t] * residuals[t]
        pulse = own + f[G, t] * through_m
        through_m = flushed(f[C, t] * through_m - f[B, t] * own)
        level, change = level + pulse, flushed(decay * change) + pulse
        out[ADDITIVE, t], out[LEVEL_SHIFT, t] = pulse, level
        out[TEMPORARY, t], out[INNOVATIONAL, t] = change, own


@inline
def cumulants(f: np.ndarray, decay: float, variance: np.ndarray, skewness: np.ndarray) -> None:
    """Of those inner products. What lies ahead is a quadratic, and a cubic, in m and z."""
    for kind in range(N_KINDS):
        d = kind_decay(kind, decay)
        mm = mz = zz = mmm = mmz = mzz = zzz = 0.0
        for t in range(f.shape[1] - 1, -1, -1):
            b, c, g, v, k = f[B, t], f[C, t], f[G, t], f[PRECISION, t], f[SKEW, t]
            if kind == INNOVATIONAL:
                c = g = 0.0
            zz = v + g * g * mm + d * (2.0 * g * mz + d * zz)
            mz, mm = c * (g * mm + d * mz) - v * b, v * b * b + c * c * mm
            zzz = k + g * g * (g * mmm + 3.0 * d * mmz) + d * d * (3.0 * g * mzz + d * zzz)
            mzz = c * (g * (g * mmm + 2.0 * d * mmz) + d * d * mzz) - k * b
            mmz, mmm = k * b * b + c * c * (g * mmm + d * mmz), c * c * c * mmm - k * b * b * b
            variance[kind, t], skewness[kind, t] = zz, zzz / (zz * math.sqrt(zz))
