"""Estimators that have no closed form: regressions, robust locations and outliers."""
