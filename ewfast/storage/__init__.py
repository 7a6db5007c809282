"""Saving and loading. docs/saving.md describes the format."""
