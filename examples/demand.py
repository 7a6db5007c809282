"""Demand planning for slow-moving parts: fit once, then update and reorder every night.

    python examples/demand.py

It needs pandas and the extra `plot`, and writes demand.ewf and demand.png to this folder.
"""

import numpy as np
import pandas as pd

import ewfast as ew

LEAD_TIME, SERVICE = 7, 0.95  # days, and the chance that stock lasts through them

# A made-up sales table. Like a real one, it has no row for a day without a sale.
days = pd.date_range("2025-01-01", periods=200, name="day")
parts = pd.Index([f"P{number:03}" for number in range(300)], name="part")
rates = np.random.default_rng(0).gamma(2, 0.5, len(parts)) + 0.1
truth = ew.Model("poisson", discount=0.9, data_weight=0.8, anchor=rates)
demand = truth.simulate(len(days), seed=0)
sales = pd.DataFrame(demand, days, parts).stack().rename("units").reset_index().query("units > 0")


def panel(first, last):
    """The sales of these days. An absent row is a zero: as a gap, it would inflate demand."""
    rows = sales[sales["day"].between(first, last)]
    columns = {"id": "part", "time": "day", "value": "units"}
    return ew.Panel.from_long(rows, **columns, freq="D", absent="zero", start=first, end=last)


# Once: the parts share their dynamics, and each keeps its own long-run rate.
history = panel(days[0], days[-4])
fit = ew.fit(history, "poisson", pool="dynamics")
print(f"discount {fit.model.discount:.3f}, data weight {fit.model.data_weight:.3f}")
ew.save(fit, "demand.ewf")

# Every night: only the day's rows are read.
for day in days[-3:]:
    fit = ew.load("demand.ewf").update(panel(day, day))
    ew.save(fit, "demand.ewf")
    totals = fit.forecast(LEAD_TIME, cumulative=True).quantile(SERVICE)
    stock = totals.groupby("part").last()
    print(f"{day:%Y-%m-%d}: hold {stock.sum():,.0f} units, of which {stock['P000']:.0f} of P000")

fit.forecast(14).plot(["P000", "P001"], y=panel(days[0], days[-1])).savefig("demand.png")
