"""Volatility and value at risk of the S&P 500, fitted up to 2013 and tested on the years after.

    python examples/volatility.py

It needs arch, which ships the prices, and the extra `plot`. It writes volatility.png here.
"""

import matplotlib.pyplot as plt
import numpy as np
from arch.data import sp500

import ewfast as ew

prices = sp500.load()["Adj Close"]
returns = 100 * np.log(prices).diff().dropna().rename("S&P 500, daily return in %")

# This family is GARCH(1,1) with its long-run variance as the anchor.
fit = ew.fit(returns[:"2013"], "gaussian_variance")
print(fit.summary())

# Each day's law comes from the days before it, so the test below sees no future.
predicted = fit.predict(returns)
tested = returns["2014":]
for name, law in ("plug-in", fit.model.predict(returns)), ("calibrated", predicted):
    limit = law.quantile(0.01)["2014":]
    passed = (tested < limit).mean()
    print(f"1% value at risk, {name}: passed on {passed:.1%} of {len(tested)} days")

ten_days = fit.apply(returns).forecast(10, cumulative=True).quantile(0.01)
print(f"1% value at risk over the next ten days: {-ten_days.iloc[-1]:.1f}%")

figure, (above, below) = plt.subplots(2, figsize=(10, 6.5), layout="constrained")
predicted.plot(level=None, ax=above)
below.plot(tested, ".", color="0.6", markersize=3, label="return")
below.plot(limit, label="value at risk")
below.plot(tested[tested < limit], "x", color="C3", label="beyond it")
below.set_title("The calibrated 1% value at risk, after the fitted years", loc="left")
below.spines[["top", "right"]].set_visible(False)
below.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
figure.savefig("volatility.png")
