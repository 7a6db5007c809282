"""State-space models with given parameters, scored as ewfast scores its own."""

from .state_space import Level, LocalLevel, StateSpace

__all__ = ["Level", "LocalLevel", "StateSpace"]
