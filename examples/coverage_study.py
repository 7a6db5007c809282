"""How often 95% intervals hold the truth. Writes coverage.tex, coverage.md and coverage.pdf."""

import sys
from pathlib import Path

import ewfast as ew

settings = [
    ("poisson", 0.7, 0.7),
    ("poisson", 0.93, 0.7),
    ("poisson", 0.93, 0.95),
    ("gaussian_variance", 0.93, 0.95),
]
models = {
    f"{family} {discount}, {weight}": ew.Model(
        family, discount=discount, data_weight=weight, anchor=3
    )
    for family, discount, weight in settings
}
replications = int(sys.argv[1]) if sys.argv[1:] else 2000
study = ew.monte_carlo(models, (250, 1000), replications, seed=0, intervals=True)

measures = "coverage", "interval_coverage"
table = study.table(*measures)
Path("coverage.tex").write_text(table.to_latex(decimals=2))
Path("coverage.md").write_text(table.to_markdown(decimals=2))
study.plot(measures).savefig("coverage.pdf")
