"""Seasons and covariates: the columns x of the fixed effects xᵀβ that any fit may have.

design = Design.read(batch, period, x)           # which columns there are
columns = design.columns(batch, x)               # their values on a history
design.columns(batch, x, follows=True).design    # on later steps; the design after them
design.columns(design.future(form, h), planned)  # on a forecast's steps
columns.of(block)                                # for `ewfast_kernels.effects.fill`
columns.effect(block, coefficients)              # xᵀβ at each row

`Design.with_columns` gives the first two at once. `results.effects.effects_table` reports β.
"""

from .columns import Columns
from .design import Design, Term

__all__ = ["Columns", "Design", "Term"]
