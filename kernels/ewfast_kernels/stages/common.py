"""The operands that most stages share."""

from ..families.base import Family
from ..observe import data_roles
from ..recursion import CONSTANTS, MEAN
from ..traversal.stage import Kind, Role


def law_width(family: Family) -> int:
    return CONSTANTS + family.constants


def state_width(family: Family) -> int:
    return MEAN + family.layout.width


def model_roles(family: Family) -> dict[str, Role]:
    """The data, the model and the filter's state."""
    law, state = Role(Kind.GIVEN, law_width(family)), Role(Kind.STATE, state_width(family))
    return {
        **data_roles(family),
        "law": law,
        "anchor": Role(Kind.GIVEN, family.layout.width),
        "state": state,
    }


def estimate_roles(family: Family) -> dict[str, Role]:
    """Those, and an estimate's mean, its size, and 1 − p for each cell that is a chance p."""
    out = Role(Kind.WRITE, family.layout.width, lands_ahead=True)
    size = Role(Kind.WRITE, lands_ahead=True)
    return {**model_roles(family), "out": out, "size": size, "rest": out}
