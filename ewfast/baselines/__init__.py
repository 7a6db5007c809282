"""State-space models, to compare with ewfast's own."""

from .local_level import Level, LocalLevel
from .state_space import StateSpace
from .states import States

__all__ = ["Level", "LocalLevel", "StateSpace", "States"]
