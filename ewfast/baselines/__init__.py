"""State-space models with given parameters, scored as ewfast scores its own."""

from .local_level import Level, LocalLevel
from .state_space import StateSpace

__all__ = ["Level", "LocalLevel", "StateSpace"]
