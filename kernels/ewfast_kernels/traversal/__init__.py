"""Traversals: memory order, tiles, lanes, tails and threads. They know no statistics."""
