"""Measuring how well a method works: backtests, Monte Carlo studies and family checks."""
