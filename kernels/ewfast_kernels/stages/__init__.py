"""Stages join a family and the recursion into a function of tiles, for any traversal to run."""
