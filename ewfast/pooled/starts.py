"""What the search knows before it begins: units, fixed cells, beliefs and a first guess."""

import numpy as np

from ewfast_kernels.pooled.laws import BINARY, COUNT, LOCATION

from .models import Specification
from .objective import Objective
from .prior import Beliefs
from .series import Data, Series

_DYNAMICS = "discount", "data_weight", "slow_discount", "slow_weight"
_DOUBT = 4.0  # of the prior's mean, on the unbounded scales
_SMOOTH = 0.04  # a squared coefficient of variation
_WEAK = 25.0  # the variance of an effect's prior, where none is estimated


class Starts:
    """A series' ψ is its row of `offsets`, plus the prior's mean, plus its deviation from that."""

    def __init__(
        self,
        data: Data,
        objective: Objective,
        pool: str,
        whole: Specification,
        given: dict[str, np.ndarray],
    ) -> None:
        self._data, self.objective, self.pool = data, objective, pool
        self.summary = summary = data.summary()
        count, seen = len(data.lengths), summary.count > 0
        names = objective.specification.names
        self.places = {name: objective.n_effects + k for k, name in enumerate(names)}
        self.units = np.tile([0.0, 1.0], (count, 1))
        self.offsets = np.zeros((count, objective.n_effects + len(names)))
        self._anchors = np.zeros(count)  # each series' own, as a deviation
        if seen.any():
            self._locate(seen) if data.kind == LOCATION else self._scale(seen, whole)

        self.fixed = whole.blank(count)
        for parameter in whole.parameters:
            if (value := given.get(parameter.name)) is not None:
                if parameter.name == "anchor":
                    value = (value - self.units[:, 0]) / self.units[:, 1]
                elif parameter.name == "variance":
                    value = value / self.units[:, 1] ** 2
                self.fixed[:, parameter.cell] = value
            else:
                self.fixed[:, parameter.cell] = 1.0
        if rare := [one.cell for one in whole.parameters if one.rare_if_smooth]:
            # Spikes set ordinary counts off from the level. A smooth series would invent them to
            # follow its trend, and the slightest chance of a stop would shift its mean.
            noise = summary.roughness / ((summary.total + 0.5) / summary.count.clip(1)) ** 2
            noise += summary.count.clip(1) / (summary.total + 0.5)
            self.fixed[:, rare] = (noise / (noise + _SMOOTH))[:, None]

    def _offset(self, name: str, values: np.ndarray | float) -> None:
        if name in self.places:
            self.offsets[:, self.places[name]] = values

    def _locate(self, seen: np.ndarray) -> None:
        """Each series is standardised by itself, unless all share every parameter."""
        count, _, total, variance, roughness = self.summary
        centres = np.where(seen, total / count, np.median((total / count)[seen]))
        if self.pool == "all":
            centre = total.sum() / count.sum()
            variance = np.average(variance + (centres - centre) ** 2, weights=count) + 0 * count
            centres, roughness = centre + 0 * count, variance
        varies = variance > 1e-24 * centres**2
        usual = (np.where(centres == 0, 1, centres) / (count + 1)) ** 2
        if self.pool != "none" and varies.any():
            usual = np.median(variance[varies])
        self.units = np.column_stack([centres, np.sqrt(np.where(varies, variance, usual))])
        self._offset(
            "variance", np.where(varies & (roughness > 0), np.log(roughness / variance), 0)
        )

    def _scale(self, seen: np.ndarray, whole: Specification) -> None:
        """Anchors are about the panel's mean or, if nothing ties them to it, each series' own."""
        _, size, total, _, roughness = self.summary
        if self._data.kind == COUNT:  # half an event keeps them off the edge
            own = np.log((total + 0.5) / np.where(seen, size, 1))
        elif self._data.kind == BINARY:
            own = np.log((total + 0.5) / (size - total + 0.5))
        else:
            own = np.log(np.where(total > 0, total / size, 1e-30))
        alone = self.pool in ("none", "dynamics")
        usual = own[seen].mean()
        if not whole.is_family or (self.pool == "all" and self._data.kind != BINARY):
            usual = np.log(np.exp(own[seen]).mean())
        self._anchors = 0 * own if alone else np.where(seen, own - usual, 0.0)
        self._offset("anchor", own if alone else usual)
        # The anchor is worth as many events as the shape of a gamma law of the series' means.
        excess = 0.0 if alone else usual - own[seen].mean()
        self._offset("anchor_size", -own if alone else -usual - np.log(max(1.5 * excess, 1)))
        if self._data.kind == COUNT:  # huge, smooth counts have far less spread than is usual
            mean = (total + 0.5) / self.summary.count.clip(1)
            less = np.minimum(np.log(np.maximum(roughness, mean) / mean**2) + 5, 0)
            self._offset("spread", less if alone else np.median(less[seen]))

    def beliefs(self) -> Beliefs:
        parameters, pool = self.objective.specification.parameters, self.pool
        n_effects, design = self.objective.n_effects, self._data.design
        mean = np.array([0.0] * n_effects + [one.usual for one in parameters])
        most = np.array([_WEAK] * n_effects + [one.variance for one in parameters])
        doubt, least = np.full(len(mean), _DOUBT), np.minimum(most, 1e-8)
        alone = np.full(len(mean), pool in ("none", "dynamics"))  # so its prior is not estimated
        for name, place in self.places.items():
            if pool == "dynamics" and name in _DYNAMICS:
                alone[place], most[place] = False, 0.0
            elif (
                pool == "partial" and self._data.kind == LOCATION and name in ("anchor", "variance")
            ):
                alone[place] = True
        most = np.where(alone, np.maximum(most, _DOUBT), most * (pool != "all"))
        least = np.where(alone, most, np.minimum(least, most))

        # The sine and the cosine of a harmonic are alike, and so are the levels of a text.
        keys = [(k, h) for k, term in enumerate(design.terms) for h in term.harmonics]
        ties = [keys.index(key) for key in keys] + list(range(n_effects, len(mean)))
        return Beliefs(mean, doubt * ~alone, least, most, np.array(ties, int))

    def first_guess(self) -> tuple[np.ndarray, np.ndarray]:
        """The prior's mean, and each series' deviation."""
        beliefs, deviations = self.beliefs(), np.zeros(self.offsets.shape)
        if (place := self.places.get("anchor")) is not None and beliefs.most[place] > 0:
            deviations[:, place] = self._anchors
        return beliefs.mean.copy(), deviations

    def seasons_of(self, sample: Series, chosen: np.ndarray) -> np.ndarray:
        """The seasons' coefficients in a regression of the logarithm of the sample's total.

        Scoring would take many rounds to reach those of a day on which every shop is closed.
        """
        values, exposure, (offsets, first, waves, *_) = sample
        lengths, seen = np.diff(offsets), ~np.isnan(values)
        periods = (np.arange(len(values)) + np.repeat(first - offsets[:-1], lengths))[seen]
        usual = np.repeat((self.summary.total / self.summary.size)[chosen], lengths)
        usual = usual * exposure if len(exposure) else usual
        got, due = (np.bincount(periods, x[seen], len(waves)) for x in (values, usual))
        weights = np.sqrt(due / (due + 10))
        trend = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(waves)), 2)
        columns = np.column_stack([waves, trend]) * weights[:, None]
        logs = np.log((got + 0.5) / (due + 0.5)) * weights
        ridge = np.eye(columns.shape[1])
        return np.linalg.solve(columns.T @ columns + ridge, columns.T @ logs)[: waves.shape[1]]
