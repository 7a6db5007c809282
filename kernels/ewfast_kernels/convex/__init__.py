"""Estimators with no recursion: a convex search at each step, over the rows that still count."""
