"""The registry of peers: every library that a row may be measured against."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Library:
    parallel: bool
    """Whether it can use all cores. If not, its time is divided by their number."""
    isolated: tuple[str, ...] = ()
    """What to install in its own environment, if it cannot share ours."""


# By distribution name, from which the report takes the version.
LIBRARIES = {
    "aeon": Library(parallel=False, isolated=("aeon>=1.6",)),
    "arch": Library(parallel=False),
    "chronos-forecasting": Library(
        parallel=True, isolated=("chronos-forecasting>=2.2", "torch==2.13.0")
    ),
    "coreforecast": Library(parallel=True),
    "dask": Library(parallel=True),
    "ewfast": Library(parallel=True),
    "numba-cuda": Library(parallel=True),
    "numbagg": Library(parallel=True),
    "numpy": Library(parallel=False),
    "pandas": Library(parallel=False),
    "polars": Library(parallel=True),
    "polars-ols": Library(parallel=True),
    "rival": Library(parallel=True),  # a user's own function
    "scipy": Library(parallel=False),
    "scivol": Library(parallel=False),
    "statsforecast": Library(parallel=True, isolated=("statsforecast",)),
    "statsmodels": Library(parallel=False),
}
