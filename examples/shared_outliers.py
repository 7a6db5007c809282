"""False alarms and power of the search for outliers across series, beside that in each series.

    python examples/shared_outliers.py [PANELS]

It prints the tables of docs/outliers.md. Every search is given a model fitted to its own data.
"""

import sys

import numpy as np
from scipy.signal import lfilter

import ewfast as ew

PANELS = int(sys.argv[1]) if sys.argv[1:] else 200
MODEL = ew.Model(ew.GaussianMean(1.0), discount=0.9, data_weight=0.6, anchor=0)
STEPS, AT, COUNT = np.arange(200), 100, 20


def usual(seed, shape=(200, COUNT)):
    return MODEL.simulate(*shape, seed=seed)


def with_factor(seed):
    rng = np.random.default_rng(seed)
    factor = lfilter([0.4], [1, -0.95], rng.normal(size=len(STEPS)))
    return usual(seed) + np.outer(factor, rng.normal(0.5, 1, COUNT))


def with_gaps(seed):
    y = with_factor(seed)
    y[np.random.default_rng(seed).random(y.shape) < 0.1], y[:80, :5] = np.nan, np.nan
    return y


CLEAN = {
    "20 series of 200 steps": usual,
    "3 of 100": lambda seed: usual(seed, (100, 3)),
    "100 of 60": lambda seed: usual(seed, (60, 100)),
    "20 random walks": lambda seed: usual(seed).cumsum(axis=0),
    "20 with a slow common factor": with_factor,
    "the same with gaps and late starts": with_gaps,
}
ALIKE, MIXED = np.ones(COUNT), np.resize([1, -1], COUNT)
SHOCKS = {  # in standard deviations of the noise
    "a spike of 1.25 in all": np.outer(STEPS == AT, 1.25 * ALIKE),
    "a spike of 1.75, up or down": np.outer(STEPS == AT, 1.75 * MIXED),
    "a level shift of 0.5 in all": np.outer(STEPS >= AT, 0.5 * ALIKE),
    "a level shift of 1, up or down": np.outer(STEPS >= AT, MIXED),
    "a spike of 5 in one series": np.outer(STEPS == AT, 5 * np.eye(COUNT)[0]),
}


def search(y, across):
    return ew.fit(y, "gaussian_mean").model.outliers(y, across=across)


for name, draw in CLEAN.items():
    alarms = [len(search(draw(seed), True)) > 0 for seed in range(PANELS)]
    print(f"{name}: false alarms in {np.mean(alarms):.1%} of panels")
for name, shock in SHOCKS.items():
    across, alone, hit = [], [], np.flatnonzero(shock[AT])
    for seed in range(PANELS):
        y = usual(seed) + shock
        across.append((abs(search(y, True).position - AT) <= 2).any())
        each = search(y, False)
        alone.append(np.isin(hit, each.series[abs(each.position - AT) <= 2]).mean())
    print(f"{name}: found {np.mean(across):.0%} across, {np.mean(alone):.1%} a series at a time")
