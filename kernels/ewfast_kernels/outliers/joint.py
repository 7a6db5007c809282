"""The regression of the residuals on any number of outliers, in two passes over the series.

All that earlier outliers do to later residuals goes through a state x: the running effect of each
kind, a trend's slope, and the filter's response m. An outlier is a pulse to one cell of x.

Going backward, the least sum of squares from a step on is a quadratic, xᵀQx − 2qᵀx, in which the
chosen pulses are at their best. Going forward, x has an estimate and a covariance P. A further
pulse to cell k then has the score q_k − Q_k x, whose variance is Q_kk − Q_k P Q_kᵀ.
"""

import math

import numpy as np

from ..jit import inline, kernel
from ..simd import fill
from .filters import ADDITIVE, INNOVATIONAL, LEVEL_SHIFT, PRECISION, TEMPORARY, B, C, G, flushed

TREND, N_PULSES = INNOVATIONAL + 1, INNOVATIONAL + 2
_M, _CELLS = N_PULSES, N_PULSES + 1
AHEAD_WIDTH = _CELLS + 1  # a row of Q, then its cell of q
# Per pulse and step: its score, the score's variance given the other chosen pulses, its variance
# and skewness alone. A chosen pulse's size is SCORE / GIVEN, and any t value is SCORE / √GIVEN.
SCORE, GIVEN, ALONE, SKEWNESS, PLANES = range(5)
CLOSED, OPEN, CHOSEN = range(3)
REDUNDANT = 1e-8  # of a pulse's variance is left, if others can do what it does


@inline
def _advance(x: np.ndarray, c: float, g: float, decay: float, gap: float) -> None:
    """x ← F x, the state one step later."""
    x[_M] = flushed(c * x[_M] + g * (x[ADDITIVE] + x[LEVEL_SHIFT] + x[TEMPORARY]))
    x[LEVEL_SHIFT] += gap * x[TREND]
    x[ADDITIVE], x[TEMPORARY], x[INNOVATIONAL] = 0.0, flushed(decay * x[TEMPORARY]), 0.0


@inline
def _retreat(w: np.ndarray, c: float, g: float, decay: float, gap: float) -> None:
    """w ← Fᵀ w."""
    through_m = g * w[_M]
    w[TREND] += gap * w[LEVEL_SHIFT]
    w[LEVEL_SHIFT] += through_m
    w[ADDITIVE], w[TEMPORARY] = through_m, decay * w[TEMPORARY] + through_m
    w[INNOVATIONAL], w[_M] = 0.0, c * w[_M]


@kernel
def look_ahead(
    f: np.ndarray,
    gaps: np.ndarray,
    decay: float,
    raw: np.ndarray,
    marks: np.ndarray,
    pulses: np.ndarray,
    ahead: np.ndarray,
) -> None:
    """Keep each pulse's row of Q and q. A chosen pulse that later ones make redundant is closed."""
    q, h = np.zeros((_CELLS, AHEAD_WIDTH)), np.zeros(AHEAD_WIDTH)
    fill(h, 1.0, TREND)  # hᵀx is the effect on this step's residual
    for t in range(len(raw) - 1, -1, -1):
        c, g, gap, precision = f[C, t], f[G, t], gaps[t], f[PRECISION, t]
        h[_M], h[_CELLS] = -f[B, t], raw[t]
        for i in range(_CELLS):
            _retreat(q[i], c, g, decay, gap)
        for j in range(AHEAD_WIDTH):
            _retreat(q[:, j], c, g, decay, gap)
        for i in range(_CELLS):
            for j in range(AHEAD_WIDTH):
                q[i, j] += precision * h[i] * h[j]
        for k in range(N_PULSES - 1, -1, -1):
            if marks[k, t] == CHOSEN and not q[k, k] > 0.01 * REDUNDANT * pulses[ALONE, k, t]:
                marks[k, t] = CLOSED
            if marks[k, t] == CHOSEN:
                for j in range(AHEAD_WIDTH):
                    ahead[t, k, j] = q[k, j]
                for i in range(_CELLS):
                    for j in range(AHEAD_WIDTH):
                        q[i, j] -= ahead[t, k, i] / ahead[t, k, k] * ahead[t, k, j]
        for k in range(N_PULSES):
            if marks[k, t] == OPEN:
                for j in range(AHEAD_WIDTH):
                    ahead[t, k, j] = q[k, j]


@inline
def _against(row: np.ndarray, x: np.ndarray, p: np.ndarray, out: np.ndarray) -> tuple[float, float]:
    """q_k − Q_k x and Q_k P Q_kᵀ. `out` gets P Q_kᵀ."""
    score, known = row[_CELLS], 0.0
    for i in range(_CELLS):
        total = 0.0
        for j in range(_CELLS):
            total += p[i, j] * row[j]
        score, known, out[i] = score - row[i] * x[i], known + row[i] * total, total
    return score, known


@kernel
def estimate(
    f: np.ndarray,
    gaps: np.ndarray,
    decay: float,
    raw: np.ndarray,
    marks: np.ndarray,
    pulses: np.ndarray,
    ahead: np.ndarray,
    residuals: np.ndarray,
) -> None:
    """Write SCORE and GIVEN for the open and the chosen pulses, and what is left of `raw`."""
    x, p, w = np.zeros(_CELLS), np.zeros((_CELLS, _CELLS)), np.zeros(_CELLS)
    for t in range(len(raw)):
        for k in range(N_PULSES):
            if marks[k, t] == OPEN:
                score, known = _against(ahead[t, k], x, p, w)
                pulses[SCORE, k, t], pulses[GIVEN, k, t] = score, ahead[t, k, k] - known
        for k in range(N_PULSES):
            if marks[k, t] == CHOSEN:
                (score, known), own = _against(ahead[t, k], x, p, w), ahead[t, k, k]
                size, variance = score / own, (1.0 + math.fabs(known) / own) / own
                pulses[SCORE, k, t], pulses[GIVEN, k, t] = size / variance, 1.0 / variance
                x[k] += size
                for i in range(_CELLS):
                    p[i, k] -= w[i] / own
                    p[k, i] -= w[i] / own
                p[k, k] += variance
        effect = x[ADDITIVE] + x[LEVEL_SHIFT] + x[TEMPORARY] + x[INNOVATIONAL] - f[B, t] * x[_M]
        residuals[t], c, g, gap = raw[t] - effect, f[C, t], f[G, t], gaps[t]
        _advance(x, c, g, decay, gap)
        for i in range(_CELLS):
            _advance(p[i], c, g, decay, gap)
        for j in range(_CELLS):
            _advance(p[:, j], c, g, decay, gap)
