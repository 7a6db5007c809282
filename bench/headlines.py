"""The rows that a report leads with, and the job that each stands for."""

HEADLINES = {
    "filter/float64/nan/C/2000x10000": "filter 10,000 series of 2,000 steps, with gaps",
    "filter/float64/nan/C/20000000x1": "filter one series of 20 million steps",
    "frame/pandas/2000x10000": "filter a pandas frame of 10,000 columns",
    "table/dji30_returns/pandas/text": "filter 30 stocks, as `read_csv` gives them",
    "table/carparts/polars/text": "filter 2,674 short series in Polars",
    "long/built/text/by_id/1000x10000": "filter a long table of 10 million rows",
    "covariance/20000x1": "every step's covariance matrix of 30 assets",
    "covariance/latest/2500x500": "the latest covariance matrix of 500 assets",
    "fit/gaussian_variance/two_step/2000x4000": "fit 4,000 GARCH models, with errors",
    "fit/long/1000000x1": "fit one GARCH series of a million steps",
    "fit/negative_binomial/2000x1000": "fit 1,000 series of counts",
    "monte_carlo/two_step/2000x10000": "a Monte Carlo study of 10,000 fits",
    "ets/peers/m3": "automatic ETS on M3's 1,428 monthly series",
    "automatic/statsforecast": "`ew.fit(y)` and 28-day quantiles of M5 sales",
    "regression/gaussian/2000x1000": "1,000 moving regressions",
    "startup/warm": "a new process's first filter",
    "startup/empty/filter": "the same, when nothing has been compiled yet",
}
