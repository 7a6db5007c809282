"""Standard errors against a sandwich of finite differences, and fits against those they nest."""

import numpy as np
import pytest
from numpy.testing import assert_allclose as close

import ewfast as ew
from ewfast import reference
from ewfast.families import Point

from .cases import BY_NAME, CASES

STEP = 1e-5


class Oracle:
    """A sandwich from the reference's predictions alone, with derivatives by differences.

    Parameters are λ, α and the anchor's offsets. A step's score is n ∂θ·(h − μ), and its
    information n ∂θ·∂μ. The influence of a two-step anchor comes from the filter's linearity: the
    data are a + (I − B)⁻¹ r, where r are the errors and B is the predictor's matrix.
    """

    def __init__(self, case, model, y, **options):
        self.case, self.y, self.options = case, y, options
        self.family = family = model.family
        self.anchor = family.read_anchor(model.anchor)[1].reshape(family.width)
        self.basis = family.free_directions(self.anchor)
        self.dynamics = {"discount": float(model.discount), "data_weight": float(model.data_weight)}
        own = {name: x for name, x in options.items() if name != "times"}
        alone = reference.filter(y, case.name, discount=1e-300, constant=case.constant, **own)
        self.seen = ~np.isnan(y.reshape(len(y), -1)).any(axis=1)
        self.n, self.h = alone.size * self.seen, np.nan_to_num(self.raw(alone.state))

    def raw(self, cells):
        return self.family.uncentred(np.asarray(cells)).reshape(*np.shape(cells)[:-1], -1)

    def predicted(self, shift):
        """The natural parameter and the raw moments at each step."""
        dynamics = {k: x + move for (k, x), move in zip(self.dynamics.items(), shift, strict=False)}
        given = dynamics | {"anchor": self.anchor + shift[2:] @ self.basis} | self.options
        cells = reference.predict(
            self.y, self.case.name, constant=self.case.constant, **given
        ).state
        constants = np.array([*self.family.constants.values()], float)
        with np.errstate(invalid="ignore"):
            theta = self.family.natural_at(Point(self.family, cells, constants))
        return np.array([theta.reshape(len(cells), -1), self.raw(cells)])

    def errors(self, method):
        count = 2 + len(self.basis)
        slopes = [self.predicted(x) - self.predicted(-x) for x in STEP * np.eye(count)]
        by_theta, by_mean = np.swapaxes(slopes, 0, 1) / (2 * STEP)
        residuals = self.h - self.predicted(np.zeros(count))[1]
        scores = np.einsum("t,itk,tk->ti", self.n, by_theta, residuals)
        information = np.einsum("t,itk,jtk->ij", self.n, by_theta, by_mean)
        if method == "joint":
            influence = scores @ np.linalg.inv(information)
            moves = influence[:, 2:] @ self.basis
        else:
            # The anchor's error, in raw moments and then in offsets.
            raw = (self.multipliers() / self.n.sum())[:, None] * residuals
            shifted = [
                self.raw(self.anchor + x) - self.raw(self.anchor - x) for x in STEP * self.basis
            ]
            offsets = raw @ np.linalg.pinv(np.array(shifted) / (2 * STEP))
            scores = scores[:, :2] - offsets @ information[2:, :2]
            influence, moves = scores @ np.linalg.inv(information[:2, :2]), offsets @ self.basis
        return np.linalg.norm(influence[:, :2], axis=0), np.linalg.norm(moves, axis=0)

    def multipliers(self):
        """nᵀ (I − B)⁻¹. Column j of B is the prediction from a unit at step j, anchored at 0."""
        length, options = len(self.y), dict(self.options)
        sizes = {"exposure" if "exposure" in options else "weights": self.n}
        if "exposure" in options:
            sizes["exposure"] = np.broadcast_to(options["exposure"], length)
        units = np.where(self.seen[:, None], np.eye(length), np.nan)
        units *= sizes.get("exposure", np.ones(length))[:, None]
        model = ew.Model("poisson", anchor=0, **self.dynamics)
        timed = {"times": options["times"]} if "times" in options else {}
        predictor = model.predict(units, **{k: x[:, None] for k, x in (sizes | timed).items()}).mean
        return np.linalg.solve((np.eye(length) - self.seen[:, None] * predictor).T, self.n)


def assert_errors_match(case, method, rng, **options):
    options |= case.sizes
    drawn = {k: x for k, x in options.items() if k != "weights"} | case.draw_sizes
    panel = case.model(0.75, 0.8).simulate(150, 6, seed=2, **drawn)
    panel[rng.random(panel.shape[:2]) < 0.15] = np.nan
    status = ew.fit(panel, case.family, method=method, **options).status
    y = panel[:, list(status).index("converged")]
    fit = ew.fit(y, case.family, method=method, **options)
    dynamics, anchor = Oracle(case, fit.model, y, **options).errors(method)
    close([fit.stderr["discount"], fit.stderr["data_weight"]], dynamics, rtol=1e-5)
    found = fit.stderr["anchor"]
    close(np.concatenate([np.ravel(x) for x in found]) if np.ndim(found) else found, anchor, 1e-5)


@pytest.mark.parametrize("method", ["two_step", "joint"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_errors_are_the_sandwich_of_finite_differences(case, method, rng):
    assert_errors_match(case, method, rng)


@pytest.mark.parametrize("kind", ["exposure", "weights", "times"])
def test_errors_with_sizes_and_times(kind, rng):
    sizes = rng.uniform(0.5, 2, 150)
    options = {kind: sizes.cumsum() if kind == "times" else sizes}
    assert_errors_match(BY_NAME["poisson"], "two_step", rng, **options)


@pytest.mark.parametrize("method", ["two_step", "joint"])
@pytest.mark.parametrize(
    "name, constant", [("negative_binomial", "r"), ("gaussian_mean", "variance")]
)
def test_the_error_of_a_constant(name, constant, method):
    """It shares no information with the mean, so its sandwich stands alone."""
    y = BY_NAME[name].model().simulate(300, seed=3)
    fit = ew.fit(y, name, method=method)
    model, value = fit.model, float(fit.model.family.constants[constant])
    given = {key: getattr(model, key) for key in ("discount", "data_weight", "anchor")}
    low, middle, high = (
        reference.score(y, name, constant=value * (1 + x), **given) for x in (-1e-3, 0, 1e-3)
    )
    expected = (
        value * np.linalg.norm((high - low) / 2e-3) / ((2 * middle - high - low).sum() / 1e-6)
    )
    close(fit.stderr[constant], expected, rtol=1e-3)


@pytest.mark.parametrize("fixed", [{}, {"data_weight": 0.9}, {"discount": 0.9}])
@pytest.mark.parametrize(
    "family, length, weight",
    [
        ("poisson", 20, 0.8),
        ("poisson", 250, 0.98),
        ("gaussian_variance", 100, 0.7),
        ("gaussian_variance", 500, 0.95),
    ],
)
def test_a_joint_fit_is_never_below_a_two_step_one(family, length, weight, fixed):
    y = ew.Model(family, discount=0.93, data_weight=weight, anchor=3).simulate(length, 2000, seed=1)
    joint, nested = (ew.fit(y, family, method=x, **fixed) for x in ("joint", "two_step"))
    assert (joint.loglik > nested.loglik - 1e-6).all() and "failed" not in joint.status


@pytest.mark.parametrize("pool", ["dynamics", "all"])
def test_nor_when_it_is_pooled(pool):
    model = ew.Model("gaussian_variance", discount=0.93, data_weight=0.7, anchor=1)
    for seed in range(15):
        y, given = model.simulate(60, 2, seed=seed), {"pool": pool, "data_weight": 0.9}
        joint, nested = (ew.fit(y, model.family, method=x, **given) for x in ("joint", "two_step"))
        assert joint.loglik.sum() > nested.loglik.sum() - 1e-5


def test_a_joint_fit_finds_the_peak_where_the_anchor_is_only_the_start():
    y = ew.Model("poisson", discount=0.93, data_weight=0.98, anchor=5).simulate(250, 1000, seed=1)
    gain = ew.fit(y, "poisson", method="joint").loglik - ew.fit(y, "poisson", anchor=5).loglik
    assert (gain > -0.01).mean() > 0.997


@pytest.mark.parametrize("length", [20, 250])
def test_a_negative_binomial_is_never_below_the_poisson(length):
    y = ew.Model("poisson", discount=0.7, data_weight=0.5, anchor=3).simulate(length, 1000, seed=1)
    assert (ew.fit(y, "negative_binomial").loglik > ew.fit(y, "poisson").loglik - 1e-5).all()
