"""Rows for a user's own file, and perhaps a rival of their own."""

import pkgutil
import runpy
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import ewfast as ew

from .data import ALPHA
from .harness import Contest, Fact, Peer, agree
from .harness.registry import Row
from .rows import tables


def read_rival(name: str) -> Callable[..., Any]:
    source, _, function = name.rpartition(":")
    if not source:
        raise ValueError(f"give the rival as module:function or file.py:function, not {name!r}")
    try:
        if source.endswith(".py"):
            return runpy.run_path(source)[function]
        return pkgutil.resolve_name(name)
    except (OSError, ImportError, AttributeError, KeyError) as error:
        raise ValueError(f"the rival {name} could not be loaded: {error!r}") from error


def read_frame(path: Path) -> Any:
    import pandas as pd

    frame = pd.read_csv(path, index_col=0).astype(float)
    return frame if frame.index.dtype.kind in "if" else frame.set_axis(pd.to_datetime(frame.index))


def filtering(path: Path, rival: Callable[..., Any]) -> Contest:
    y = read_frame(path)

    def check(ours: Any, theirs: Any) -> None:
        """Libraries differ in what they write at a gap."""
        agree(np.shape(theirs), y.shape)
        seen = y.notna().to_numpy()
        agree(np.asarray(ours)[seen], np.asarray(theirs)[seen], rtol=1e-6)

    peer = Peer("rival", lambda: rival(y, ALPHA), None, check=check)
    return Contest(lambda: tables.MODEL.filter(y).mean, [peer], max_rounds=50)


def forecasting(path: Path, rival: Callable[..., Any] | None, horizon: int) -> Contest:
    y = read_frame(path)
    past, actual = y.iloc[:-horizon], y.iloc[-horizon:].to_numpy()
    scored = ~np.isnan(actual) & past.notna().any().to_numpy()
    if not scored.any():
        raise ValueError(f"no series has values both before and in its last {horizon} steps")

    def check(ours: Any, theirs: Any) -> None:
        """It is another model, so it is scored and not matched."""
        agree(np.shape(theirs), actual.shape)
        assert np.isfinite(np.asarray(theirs)[scored]).all(), "it has no forecast of some series"

    def facts(results: Any) -> list[Fact]:
        errors = {name: (np.asarray(x) - actual)[scored] for name, x in results.items()}
        return [Fact("RMSE", np.sqrt(np.mean(x * x)), of=name) for name, x in errors.items()]

    peers = [Peer("rival", partial(rival, past, horizon), None, check=check)] if rival else []
    return Contest(
        lambda: ew.fit(past, progress=False).forecast(horizon).mean,
        peers,
        facts=facts,
        note=f"The last {horizon} steps are held out.",
    )


def rows_for(path: Path, rival_name: str | None, horizon: int | None) -> list[Row]:
    if not path.is_file():
        raise ValueError(f"there is no file {path}")
    name, rival = path.name.partition(".")[0], read_rival(rival_name) if rival_name else None
    if horizon is not None:
        if horizon < 1:
            raise ValueError(f"the horizon must be 1 or more, not {horizon}")
        return [Row(f"own/{name}/forecast", partial(forecasting, path, rival, horizon))]
    source = partial(tables.from_file, path)
    rows = [Row(f"own/{name}/{form}", partial(x, source)) for form, x in tables.FORMS.items()]
    return rows + ([Row(f"own/{name}/rival", partial(filtering, path, rival))] if rival else [])
