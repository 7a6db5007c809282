"""Innovations state space models with a trend and seasons (Hyndman et al., 2008).

Each series has its own model, so the lanes do not run across series here. They carry directions
of the parameter space in a fit, and paths in a simulation.
"""
