"""Values that show the wrong unit are refused, with the remedy."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest

import ewfast as ew

MODEL = ew.Model("von_mises", discount=0.9)
DEGREES = np.tile([330.0, 350, 10, 340, 320], 6)
RADIANS = np.radians(DEGREES)
BOTH = ew.Model(ew.Product(speed="gamma", wind="von_mises"), discount=0.9)
CALLS = {
    "filter": MODEL.filter,
    "predict": MODEL.predict,
    "smooth": MODEL.smooth,
    "score": MODEL.score,
    "forecast": MODEL.forecast,
    "fit": lambda y: ew.fit(y, "von_mises"),
    "stream": lambda y: MODEL.stream().update(y[2:3]),
    "pandas": lambda y: MODEL.filter(pd.Series(y)),
    "dask": lambda y: MODEL.filter(da.from_array(y, 7)).mean.compute(),
    "product": lambda y: BOTH.filter(np.column_stack([1 + RADIANS, y])),
    "cdf": lambda y: MODEL.filter(RADIANS).cdf(y),
    "last of a backtest": lambda y: ew.backtest(
        np.append(RADIANS, y[0]), "von_mises", origins=[30]
    ),
    "anchor": lambda y: ew.VonMises().anchor(direction=y[0], concentration=2),
    "toolkit": ew.VonMises().statistic,
}


@pytest.mark.parametrize("name", CALLS)
def test_degrees_are_refused(name):
    CALLS[name](RADIANS)
    with pytest.raises(ValueError, match=r"degrees with np\.radians"):
        CALLS[name](DEGREES)


def test_wind_directions(real_data):
    wind = real_data("wind_nyc_hourly")
    with pytest.raises(ValueError, match="degrees"):
        MODEL.filter(wind)
    assert np.isfinite(MODEL.filter(np.radians(wind)).mean[-1]).all()


def test_radians_pass_in_either_range_as_do_the_family_s_own_values(rng):
    y = rng.vonmises(3, 0.5, (40, 50))
    estimate = MODEL.filter(y)
    np.testing.assert_allclose(MODEL.filter(y % (2 * np.pi)).moments, estimate.moments, atol=1e-12)
    forecast = MODEL.forecast(y, 3, n_paths=50)
    ends = estimate.quantile(0), estimate.quantile(1), *estimate.interval(99)
    for own in *ends, forecast.paths, forecast.upper[95], np.float32([2 * np.pi, -2 * np.pi]):
        assert np.isfinite(MODEL.filter(own).moments).all()


def test_percentages_are_not_shares():
    with pytest.raises(ValueError, match="divide percentages by 100"):
        ew.Model("beta", discount=0.9).filter([0.5, 41.0])
