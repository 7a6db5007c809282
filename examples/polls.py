"""Party shares from monthly polls, some of which were never taken.

    python examples/polls.py

It needs pandas and the extra `plot`, and writes polls.png to this folder.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import ewfast as ew

# Made-up polls in percent: support drifts, and each month 1,500 people are asked.
rng = np.random.default_rng(3)
months = pd.date_range("2016-01", periods=120, freq="MS")
support = [38, 29, 17, 9, 7] * np.exp(rng.normal(0, 0.03, (len(months), 5)).cumsum(axis=0))
support /= support.sum(axis=1, keepdims=True)
polls = pd.DataFrame(rng.multinomial(1500, support) / 15, months, [f"Party {x}" for x in "ABCDE"])
polls[months.month == 7] = np.nan

# For a vector family the columns are components. A Dirichlet row is divided by its sum.
fit = ew.fit(polls, "dirichlet")
print(f"a poll's weight halves in {fit.model.halflife:.1f} months")

smoothed = fit.smooth(polls)
for name, shares in ("polls", polls / 100), ("smoother", smoothed.mean):
    print(f"mean error of the {name}: {100 * np.nanmean(abs(shares - support)):.2f} points")

forecast = fit.forecast(12, level=90)
ends = {"mean": forecast.mean, "lower": forecast.lower[90], "upper": forecast.upper[90]}
print(f"the poll of {forecast.mean.index[-1]:%B %Y}, with a 90% interval:")
print(pd.DataFrame({name: 100 * shares.iloc[-1] for name, shares in ends.items()}).round(1))

figure, (above, below) = plt.subplots(2, figsize=(10, 7), layout="constrained")
smoothed.plot(ax=above)
forecast.plot(ax=below, past=36)
above.set_title("Smoothed shares, with 95% bands", loc="left")
below.set_title("The next year's polls, with 90% intervals", loc="left")
figure.savefig("polls.png")
