"""The model, its running state, and its paths."""
