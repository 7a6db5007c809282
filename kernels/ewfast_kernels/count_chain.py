"""Quantiles of future counts with no paths: the law of the prediction is carried on a grid.

A count y at the prediction p is negative binomial, and moves the prediction to

    p′ = a + ρ (p + s (y − p) − a)

with the ρ and the share s of `stages.simulate`. So p is a Markov chain. The chance of a count of at
most k is smooth in p, at any distance ahead, and can be interpolated. That is the same as sharing
the chance of each p′ among its four nearest nodes by the weights of cubic interpolation. A step
is then one product with a matrix, and its count is a mixture of the laws at the nodes.
"""

import math

import numpy as np

from .jit import inline, kernel

N_NODES = 32
LONGEST = 8192  # counts, up to which a law is added up
# A series' row: the model, the state at its last observation, and the missing steps since.
ANCHOR, DISCOUNT, DATA_WEIGHT, FACTOR, TAIL, INVERSE_R, MEAN, WEIGHT, FULL_WEIGHT, SIZE, GAP = (
    range(11)
)
# The rows of `laws`, which has a column for each node: its p, and its count's law. That has the
# mass P(0), then P(k + 1)/P(k) = (shape + k)·odds/(k + 1), and the last mass that was worked out.
_NODE, _FIRST_MASS, _SHAPE, _ODDS, _LAST_MASS, _LAW_ROWS = range(6)
_NEGLIGIBLE = 1e-7  # the chance that is left at the end of a law
_MOST_LOST = 1e-3  # the chance of having left the grid, beyond which there is no answer
_DRIFT = 0.02  # the relative change in 1 − ρ or s for which the matrix is made again
_LEAST_LOG = -700.0


@inline
def _excess(own: np.ndarray, p: float) -> float:
    """A count's variance over its mean, less 1. See `spreads.overdispersed`."""
    return max((own[FACTOR] + own[TAIL] * p) * (1.0 + p * own[INVERSE_R]) - 1.0, 1e-12)


@inline
def _coefficients(own: np.ndarray, t: int) -> tuple[float, float]:
    """1 − ρ and s at step t, counted from 0."""
    discount, size, decay = own[DISCOUNT], own[SIZE], own[DISCOUNT] ** t
    added = size * ((1.0 - decay) / (1.0 - discount) if discount < 1.0 else t)
    pull = (1.0 - own[DATA_WEIGHT]) * size
    pull /= max(discount * (decay * own[FULL_WEIGHT] + added) + pull, 1e-300)
    return pull, own[DATA_WEIGHT] * size / (discount * (decay * own[WEIGHT] + added) + size)


@inline
def _lay_out(own: np.ndarray, first: float, n_steps: int, nodes: np.ndarray) -> None:
    """The nodes: even in log(p + c), over all that a lognormal law of p would reach."""
    mean = low = high = zeros = first  # `zeros` is p after nothing but zeros
    variance, share = 0.0, _coefficients(own, 0)[1]
    for t in range(1, n_steps):
        pull, later = _coefficients(own, t)
        excess = _excess(own, mean + variance / max(mean, 1e-300))
        variance = (1.0 - pull) ** 2 * (variance + share * share * mean * (1.0 + excess))
        mean += pull * (own[ANCHOR] - mean)
        zeros += pull * (own[ANCHOR] - zeros) - (1.0 - pull) * share * zeros
        spread = math.sqrt(math.log1p(variance / max(mean * mean, 1e-300)))
        low = min(low, max(zeros, mean - 5.0 * math.sqrt(variance)))
        reach = min(mean * math.expm1(4.5 * spread), 50.0 * math.sqrt(variance))
        high, share = max(high, mean + reach + 4.0 * share * (1.0 + _excess(own, mean))), later
    c = 0.5 / (1.0 + own[INVERSE_R] + own[TAIL])
    ratio = max(((high + c) / (low + c)) ** (1.0 / (N_NODES - 1)), 1.0 + 1e-6)
    nodes[0] = low
    for j in range(1, N_NODES):
        nodes[j] = nodes[j - 1] + (nodes[j - 1] + c) * (ratio - 1.0)


@inline
def _share_out(
    nodes: np.ndarray, below: int, m0: float, m1: float, m2: float, m3: float, out: np.ndarray
) -> None:
    """Add chances whose moments about `nodes[below]` are m0 to m3.

    Node x gets the mean of Lagrange's (p − a)(p − b)(p − c) / ((x − a)(x − b)(x − c)).
    """
    first = min(max(below - 1, 0), N_NODES - 4)
    for i in range(4):
        x, origin = nodes[first + i] - nodes[below], nodes[below]
        a = nodes[first + (i + 1) % 4] - origin
        b = nodes[first + (i + 2) % 4] - origin
        c = nodes[first + (i + 3) % 4] - origin
        top = m3 - (a + b + c) * m2 + (a * b + c * (a + b)) * m1 - a * b * c * m0
        out[first + i] += top / ((x - a) * (x - b) * (x - c))


@inline
def _fill(own: np.ndarray, laws: np.ndarray, pull: float, share: float, matrix: np.ndarray) -> bool:
    """Row j gets the law of p′ from node j. Its last cell has the chance above the grid."""
    nodes, rise = laws[_NODE], (1.0 - pull) * share
    for j in range(N_NODES):
        row, mass, shape, odds = matrix[j], laws[_FIRST_MASS, j], laws[_SHAPE, j], laws[_ODDS, j]
        for i in range(N_NODES + 1):
            row[i] = 0.0
        p, k, left = pull * own[ANCHOR] + (1.0 - pull) * (1.0 - share) * nodes[j], 0.0, 1.0
        for below in range(N_NODES - 1):
            m0 = m1 = m2 = m3 = 0.0
            origin, end = nodes[below], nodes[below + 1]
            while p <= end and left > _NEGLIGIBLE and k < 4 * LONGEST:
                d = max(p - origin, 0.0)
                m0, m1, m2, m3 = m0 + mass, m1 + mass * d, m2 + mass * d * d, m3 + mass * d * d * d
                left -= mass
                mass *= (shape + k) * odds / (k + 1.0)
                k, p = k + 1.0, p + rise
            if m0 > 1e-30:
                _share_out(nodes, below, m0, m1, m2, m3, row)
        if k == 4 * LONGEST:
            return False
        row[N_NODES - 1 if left > _NEGLIGIBLE else j] += left
        row[N_NODES] = left if left > _NEGLIGIBLE else 0.0
    return True


@kernel
def quantiles(series: np.ndarray, chances: np.ndarray, out: np.ndarray) -> None:
    """Fill `out[step, series, chance]`, for each series as far as its grid is accurate."""
    laws, matrix = np.empty((_LAW_ROWS, N_NODES)), np.empty((N_NODES, N_NODES + 1))
    cdfs, now, ahead = np.empty((LONGEST, N_NODES)), np.empty(N_NODES + 1), np.empty(N_NODES + 1)
    counts = np.empty(len(chances), np.int64)
    for number in range(len(series)):
        own, gap = series[number], int(series[number, GAP])
        pull, share = _coefficients(own, 0)
        first, nodes = own[MEAN] + pull * (own[ANCHOR] - own[MEAN]), laws[_NODE]
        if not (own[SIZE] > 0.0 and first < LONGEST):
            continue
        _lay_out(own, first, gap + len(out), nodes)
        is_known, below = True, 0
        for j in range(N_NODES):
            excess = _excess(own, nodes[j])
            laws[_SHAPE, j], laws[_ODDS, j] = nodes[j] / excess, excess / (1.0 + excess)
            log_mass = -laws[_SHAPE, j] * math.log1p(excess)
            cdfs[0, j] = laws[_FIRST_MASS, j] = laws[_LAST_MASS, j] = math.exp(log_mass)
            is_known &= log_mass > _LEAST_LOG
            now[j], below = 0.0, j if j < N_NODES - 1 and nodes[j] <= first else below
        d = first - nodes[below]
        _share_out(nodes, below, 1.0, d, d * d, d * d * d, now)
        for i in range(len(chances)):
            counts[i] = 0
        n_counts, lost, built_pull, built_share = 1, 0.0, -1.0, -1.0
        for t in range(gap + len(out)):
            if t:
                pull, later = _coefficients(own, t)
                if (
                    abs(pull - built_pull) > _DRIFT * pull
                    or abs(share - built_share) > _DRIFT * share
                ):
                    is_known = is_known and _fill(own, laws, pull, share, matrix)
                    built_pull, built_share = pull, share
                for i in range(N_NODES + 1):
                    ahead[i] = 0.0
                for j in range(N_NODES):
                    weight = now[j]
                    for i in range(N_NODES + 1):
                        ahead[i] += weight * matrix[j, i]
                for i in range(N_NODES):
                    now[i] = ahead[i] if abs(ahead[i]) > 1e-30 else 0.0
                lost, share = lost + ahead[N_NODES], later
            if not (is_known and lost < _MOST_LOST):
                break
            for i in range(len(chances) if t >= gap else 0):
                # From the last step's quantile, go down while that is enough, or else up.
                k, direction = counts[i], 0
                while 0 <= k < LONGEST:
                    if k == n_counts:
                        for j in range(N_NODES):
                            laws[_LAST_MASS, j] *= (laws[_SHAPE, j] + (k - 1)) * laws[_ODDS, j] / k
                            cdfs[k, j] = cdfs[k - 1, j] + laws[_LAST_MASS, j]
                        n_counts += 1
                    cdf = 0.0
                    for j in range(N_NODES):
                        cdf += now[j] * cdfs[k, j]
                    turn = -1 if cdf >= chances[i] else 1
                    if turn == -direction:
                        break
                    k, direction = k + turn, turn
                counts[i] = min(k + (direction < 0), LONGEST - 1)
                out[t - gap, number, i] = counts[i] if k < LONGEST else np.nan
