"""A gallery of the method. It needs the extra `plot`, and writes two pictures to this folder.

    python examples/gallery.py [FAMILY ...]

Each family is simulated from its own predictor at two data weights. The nearer the weight is to 1,
the weaker the pull of the anchor, and the further the process wanders.
"""

import sys

import matplotlib.pyplot as plt
import numpy as np

import ewfast as ew

DISCOUNT, DATA_WEIGHTS, N_STEPS = 0.93, (0.7, 0.95), 2000
SHARES = np.array([0.2, 0.5, 0.3])
# Each family, with the parameters of its long-run law.
FAMILIES = [
    (ew.Bernoulli(), {"p": 0.3}),
    (ew.Binomial(), {"p": 0.3}),
    (ew.Poisson(), {"rate": 3}),
    (ew.NegativeBinomial(r=2.5), {"mean": 4}),
    (ew.Categorical(3), {"p": SHARES}),
    (ew.Multinomial(3), {"p": SHARES}),
    (ew.GaussianMean(variance=1), {"mean": 0}),
    (ew.GaussianVariance(), {"variance": 1}),
    (ew.Gaussian(), {"mean": 5, "variance": 4}),
    (ew.MultivariateGaussian(2), {"mean": [3, -3], "covariance": [[2, 0.6], [0.6, 1]]}),
    (ew.Exponential(), {"rate": 0.5}),
    (ew.Gamma(), {"shape": 3, "rate": 2}),
    (ew.Lognormal(), {"mu": 0.5, "sigma": 0.4}),
    (ew.Pareto(), {"shape": 6}),
    (ew.Beta(), {"a": 2, "b": 5}),
    (ew.Dirichlet(3), {"concentration": 20 * SHARES}),
    (ew.VonMises(), {"direction": 0.7, "concentration": 3}),
    (
        ew.Product(sales="poisson", change="gaussian"),
        {"sales": {"rate": 12}, "change": {"mean": 0, "variance": 2}},
    ),
]


def draw_families(names):
    known = {family.name: (family, params) for family, params in FAMILIES}
    if unknown := set(names) - known.keys():
        sys.exit(f"no family {', '.join(unknown)}; choose from {', '.join(known)}")
    chosen = [known[name] for name in names or known]
    figure, grid = plt.subplots(
        len(chosen),
        len(DATA_WEIGHTS),
        figsize=(13, 0.6 + 1.8 * len(chosen)),
        sharex=True,
        sharey="row",
        squeeze=False,
        layout="constrained",
    )
    for (family, params), row in zip(chosen, grid, strict=True):
        trials = {"exposure": 20} if family.name in ("binomial", "multinomial") else {}
        anchor = family.anchor(**params)
        for data_weight, ax in zip(DATA_WEIGHTS, row, strict=True):
            model = ew.Model(family, discount=DISCOUNT, data_weight=data_weight, anchor=anchor)
            y = model.simulate(N_STEPS, seed=0, **trials)
            # A multinomial's trials are its row totals, so only the binomial is told of them.
            model.predict(y, **trials if family.name == "binomial" else {}).plot(ax=ax, level=None)
            ax.set(title="", xlabel="", ylabel="")
            ax.set_title(f"{family.name}, data weight {data_weight}", loc="left")
            ax.get_legend().remove()
    figure.suptitle(f"Simulated data and the predictor behind them, at discount {DISCOUNT}")
    figure.savefig("gallery_families.png", dpi=100)


def gain_ratio(q, n_steps):
    """The Kalman gain of a local level model over ours, at the discount that matches its limit."""
    limit = (np.sqrt(q**2 + 4 * q) - q) / 2
    gains = [1.0]  # a diffuse start
    while len(gains) < n_steps:
        variance = gains[-1] + q
        gains.append(variance / (variance + 1))
    # Our filter gives the newest observation the weight 1 / size.
    size = ew.Model("poisson", discount=1 - limit).filter(np.ones(n_steps)).size
    return gains * size


def draw_gain_ratios():
    figure, ax = plt.subplots(figsize=(8, 4.5), layout="constrained")
    steps = np.arange(1, 301)
    for q in 0.001, 0.1, 0.3, 1, 2, 10:
        ratio = gain_ratio(q, len(steps))
        ax.plot(steps, ratio, marker=".", markersize=4, label=f"q = {q}")
        print(f"q = {q:<5}  lowest gain ratio {ratio.min():.4f} at step {ratio.argmin() + 1}")
    ax.set(xscale="log", xlabel="step", ylabel="Kalman gain / exponentially weighted gain")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.set_title("The filter against the Kalman filter of a local level model")
    ax.legend(title="signal to noise", frameon=False)
    figure.savefig("gallery_gain.png", dpi=100)


if __name__ == "__main__":
    draw_gain_ratios()
    draw_families(sys.argv[1:])
    print("wrote gallery_gain.png and gallery_families.png")
