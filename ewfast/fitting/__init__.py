"""Choosing parameters from data, and measuring how well that works."""
