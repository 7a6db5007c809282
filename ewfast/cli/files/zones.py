"""Times by a zone's clock, which shows one hour twice when it goes back."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from .style import BadCell


def in_zone(times: pa.Array, series: np.ndarray, zone: str) -> pa.Array:
    """A time that is shown twice is the later one once its series, as numbered, has gone back."""
    if not pa.types.is_timestamp(times.type):
        raise ValueError("--zone needs times with a time of day")
    if times.type.tz:
        return times.cast(pa.timestamp(times.type.unit, zone))
    first, second = (
        pc.assume_timezone(times, zone, ambiguous=which, nonexistent="latest")
        for which in ("earliest", "latest")
    )
    if (skipped := np.asarray(pc.not_equal(pc.local_timestamp(first), times))).any():
        raise BadCell(int(skipped.argmax()), f"which the clocks of {zone} skip; check --zone")
    early, late = np.asarray(first), np.asarray(second)
    rows = np.argsort(series, kind="stable")
    pairs = np.array([rows[:-1], rows[1:]])[:, np.diff(series[rows]) == 0]  # a row and the next
    if 2 * (early[pairs[0]] > early[pairs[1]]).sum() > pairs.shape[1]:  # newest first
        pairs = pairs[::-1, ::-1]
    chosen = early.copy()
    for before, row in pairs[:, (early != late)[pairs].any(axis=0)].T:
        if chosen[row] <= chosen[before]:
            chosen[row] = late[row]
        if not chosen[before] < chosen[row]:
            raise BadCell(
                int(row if early[row] != late[row] else before),
                f"which the clocks of {zone} show twice; put the rows in order, or add offsets",
            )
    return pa.array(chosen, first.type)
