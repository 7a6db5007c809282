"""The kinds of figure in Donker van Heel and Shephard (arXiv:2512.16745), on made-up data.

    python examples/paper.py [FIGURE ...]

It needs pandas and the extra `plot`. It writes paper_families.png, paper_survey.png and
paper_precision.png to this folder, or those that are named: families, survey or precision.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ewfast as ew

DISCOUNT, DATA_WEIGHTS, N_STEPS = 0.93, (0.7, 0.95), 2000
FAMILIES = [  # with the parameters of the long-run law
    (ew.Bernoulli(), {"p": 0.5}),
    (ew.Poisson(), {"rate": 3}),
    (ew.Exponential(), {"rate": 1}),
    (ew.GaussianVariance(), {"variance": 1}),
    (ew.Gaussian(), {"mean": 0, "variance": 1}),
    (ew.Pareto(), {"shape": 3}),
    (ew.Beta(), {"a": 2, "b": 5}),
]
ANSWERS = ["much better", "better", "the same", "worse", "much worse"]


def draw_process(ax, model):
    """Simulated data, and the predictor that they were drawn from."""
    y = model.simulate(N_STEPS, seed=1)
    predictor, steps = model.predict(y), np.arange(N_STEPS)
    ax.plot(steps, y, ".", color="0.6", markersize=2.5, markeredgewidth=0, label="data")
    path, label = predictor.mean, "mean"
    if model.family.name == "pareto":  # its mean is infinite wherever its shape falls to 1
        path, label = predictor.quantile(0.5), "median"
        ax.set_yscale("log")
    ax.plot(steps, path, color="C0", linewidth=1, label=label)
    if model.family.name.startswith("gaussian"):
        deviation = np.sqrt(predictor.variance)
        ax.plot(steps, path + deviation, color="C3", linewidth=0.8, label="± standard deviation")
        ax.plot(steps, path - deviation, color="C3", linewidth=0.8)


def families():
    shape = len(FAMILIES), len(DATA_WEIGHTS)
    figure, grid = plt.subplots(*shape, figsize=(12, 12), sharex=True, layout="constrained")
    for (family, params), row in zip(FAMILIES, grid, strict=True):
        for weight, ax in zip(DATA_WEIGHTS, row, strict=True):
            draw_process(ax, ew.Model(family, discount=DISCOUNT, data_weight=weight, anchor=params))
            ax.set_title(f"{family.name}, data weight {weight}", loc="left")
            ax.spines[["top", "right"]].set_visible(False)
        row[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False, markerscale=3)
    figure.supxlabel("step")
    figure.suptitle(f"Simulated data and their predictor, at discount {DISCOUNT}")
    return figure


def survey_shares():
    """Each month 600 households say how they expect to fare. Their mood swings for years."""
    rng, months = np.random.default_rng(0), pd.date_range("1986-01", periods=480, freq="MS")
    swings = np.zeros((len(months), 1 + len(ANSWERS)))
    for t in range(1, len(months)):
        swings[t] = 0.97 * swings[t - 1] + rng.normal(0, [0.05] + [0.02] * len(ANSWERS))
    mood = swings[:, :1] * np.linspace(1.2, -1.2, len(ANSWERS))
    chances = [9, 27, 42, 17, 5] * np.exp(mood + swings[:, 1:])
    counts = rng.multinomial(600, chances / chances.sum(axis=1, keepdims=True))
    return pd.DataFrame(counts / 600, months, ANSWERS)


def survey():
    shares = survey_shares()
    fit = ew.fit(shares, "dirichlet")
    figure, axes = plt.subplots(2, figsize=(11, 8), sharex=True, layout="constrained")
    for verb, name, ax in zip((fit.filter, fit.smooth), ("filter", "smoother"), axes, strict=True):
        verb(shares).plot(ax=ax, level=None)
        ax.set_title(f"The {name}", loc="left")
        ax.set_ylabel("share")
    found = f"discount {fit.model.discount:.2f}, data weight {fit.model.data_weight:.2f}"
    figure.suptitle(f"A monthly survey under a Dirichlet: {found}")
    return figure


def precision():
    """The survey's fitted model is taken as the truth, and its fit is repeated."""
    shares, methods = survey_shares(), ("two_step", "joint")
    model = ew.fit(shares, "dirichlet").model
    lengths = [len(shares) * k // 2 for k in (1, 2, 4, 8)]
    study = ew.monte_carlo(model, lengths, 500, seed=0, methods=methods, derived="persistence")
    print(study.table("rmse"))
    figure = study.plot("rmse")
    figure.suptitle("The precision of the survey's fit, from 500 simulated surveys of each length")
    return figure


if __name__ == "__main__":
    figures = {draw.__name__: draw for draw in (families, survey, precision)}
    if unknown := set(sys.argv[1:]) - figures.keys():
        sys.exit(f"no figure {', '.join(unknown)}; choose from {', '.join(figures)}")
    for name in sys.argv[1:] or figures:
        figures[name]().savefig(f"paper_{name}.png", dpi=100)
        print(f"wrote paper_{name}.png")
