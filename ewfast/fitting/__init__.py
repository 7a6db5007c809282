"""Choosing a model's parameters from data."""
