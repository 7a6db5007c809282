"""A fit's estimates in the user's units, and in words."""

import numpy as np

from ewfast_kernels.pooled import laws, level
from ewfast_kernels.pooled.laws import LOCATION

from ..data import Batch
from ..effects import Design
from ..families import family_of
from ..model.model import Model
from ..results.table import Table
from ..support.types import Arrays
from .members import Members
from .models import specification_of
from .setting import Setting

_OF_MODEL = "discount", "data_weight", "anchor"
_POOLS = {
    "partial": "Each series has its own parameters, drawn toward those of {}.",
    "none": "Each series was fitted alone.",
    "dynamics": "The series share their discounts and data weights.",
    "all": "The series share every parameter.",
}


def estimates(setting: Setting, members: Members) -> tuple[Arrays, Arrays]:
    """The parameters by name, and the standard errors of those that were estimated."""
    specification, (centre, scale) = specification_of(setting.model), members.units.T
    first, values, errors = members.estimates.shape[1] - len(setting.estimated), {}, {}
    for one in specification.parameters:
        value, error = members.models[:, one.cell], None
        if one.name in setting.estimated:
            place = first + list(setting.estimated).index(one.name)
            value = one.natural(members.estimates[:, place])
            slope = {"logit": value * (1 - value / one.top), "log": value, "plain": 1.0}[one.scale]
            error = slope * members.errors[:, place]
            if one.rare_if_smooth:  # the model's has a factor of its series
                factor = members.models[:, one.cell] / value
                value, error = factor * value, factor * error
        name, unit = one.name, 1.0
        if specification.kind == LOCATION and name in ("anchor", "variance"):
            unit = scale if name == "anchor" else scale**2
            value = value * unit + centre * (name == "anchor")
        elif name == "spread":
            name, value, unit = "r", 1 / value, 1 / value**2
        elif name == "tail":
            name, value, unit = "freedom", 2 + 1 / value, 1 / value**2
        values[name] = value
        if error is not None:
            errors[name] = error * unit
    return values, errors


def model_of(name: str, values: Arrays, form: Batch) -> Model:
    """It knows its series by the labels of `form`, if that has any."""
    family, shape = family_of(name), form.grid.shape
    own = {key: x.reshape(shape) for key, x in values.items()}
    family = type(family)(**{constant: own[constant] for constant in family.constants})
    model = Model(family, **{key: own[key] for key in _OF_MODEL})
    return Model.of(model.parameters.with_columns({}, form))


def prior_table(setting: Setting, design: Design) -> Table:
    parameters = {one.name: one for one in specification_of(setting.model).parameters}
    own = [parameters[name] for name in setting.estimated]
    columns = {
        "parameter": [*design.names, *setting.estimated],
        "scale": ["plain"] * len(design.names) + [one.scale for one in own],
        "mean": setting.mean,
        "deviation": setting.deviation,
    }
    return Table("The prior. An effect is per standard deviation of its covariate.", columns)


def in_words(setting: Setting, design: Design, members: Members) -> list[str]:
    lines = []
    if not specification_of(setting.model).is_family and len(members.models):
        usual = np.median(members.models, axis=0)
        fast, slow = np.log(0.5) / np.log(usual[[level.DISCOUNT, level.SLOW_DISCOUNT]])
        stopped = usual[level.STOP] / (usual[level.STOP] + usual[level.RESUME])
        lines.append(
            f"In a typical series the level has half-lives of {fast:.3g} and {slow:.3g} steps, "
            f"{usual[laws.SPIKE]:.1%} of steps are spikes, and {stopped:.1%} lie in runs of zeros."
        )
    kept = [one for one in design.seasons if one.name not in setting.absent]
    seasons = ", ".join(
        f"{one.period:g} steps"
        if one.name.startswith("season")
        else f"the {one.name} ({one.period:g} steps)"
        for one in kept
    )
    lines.append(f"Seasons: {seasons or 'none'}.")
    if not design.seasons:
        lines[-1] += " One that the dates do not show needs a period."
    lines += [f"The data show no season over the {name}." for name in setting.absent]
    if design.covariates:
        lines.append(f"Covariates: {', '.join(str(one.name) for one in design.covariates)}.")
    if setting.skips_negative:
        lines.append("A few values are negative, as returned items are, and count as missing.")
    lender = "the panel" if setting.groups is None else f"its group, of {len(setting.groups):,}"
    return [*lines, _POOLS[setting.pool].format(lender)]
