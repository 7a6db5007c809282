"""A picture of one series' components. This needs the extra `plot`."""

from typing import TYPE_CHECKING, Any

from ewfast_kernels.ets.forward import SEASONS

from ..plots.curves import chosen_series, of_series, times_of, title_of
from ..plots.drawing import PLAIN, axes_for

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from .components import Components


def plot_components(parts: "Components", series: Any = None, *, ax: Any = None) -> "Figure":
    """Draw the data with their fitted values, then the states and the residuals, one under another.

    `series` is a label, or a position if `y` has no labels; by default the first.
    """
    batch = parts._batch
    number, *others = chosen_series(batch, series)
    if others and series is not None:
        raise ValueError("components are drawn for one series at a time")

    def own(array: Any) -> Any:
        return of_series(batch, array[..., None], number)[:, 0]

    paths = {name: own(parts._columns[name]) for name in ("fitted", "level", "trend")}
    for k, period in enumerate(parts._periods, SEASONS):
        paths[f"season of {period}"] = own(parts._trace[..., k])
    paths = {
        name: x for name, x in paths.items() if name in ("fitted", "level") or (abs(x) > 0).any()
    }
    paths["residuals"] = own(parts._columns["residuals"])

    y = own(parts._y)
    times = times_of(batch, number, len(y))
    figure, axes = axes_for(ax, len(paths), 1, (9, 1.5))
    axes[0].plot(times, y, ".", color="0.35", markersize=3)
    for (name, path), one in zip(paths.items(), axes, strict=True):
        one.plot(times, path, "." if name == "residuals" else "-", markersize=3, linewidth=1.2)
        one.set_ylabel("data and fit" if name == "fitted" else name)
        one.spines[["top", "right"]].set_visible(False)
        if ax is None and one is not axes[-1]:
            one.sharex(axes[-1])
            one.tick_params(labelbottom=False)
    axes[-1].axhline(0, color="0.5", linewidth=0.8)
    axes[0].set_title(title_of(batch, number), loc="left", **PLAIN)
    return figure
