"""Benchmarks of ewfast against its peers. Run `python -m bench --help`."""
