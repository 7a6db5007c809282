"""The command line, from a file to a file."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from ..data import ALPHA, DISCOUNT, counts, spread
from ..harness import Contest, Fact, Shape, agree, row, skip

# The process reports its own peak, since the one that `wait` gives starts from its parent's.
SCRIPT = """
from ewfast.cli import script
assert script() == 0
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


@row("command/wide")
def wide_file(shape: Shape = (100, 50_000)) -> Iterator[Contest]:
    import pandas as pd

    if sys.platform != "linux":
        skip("peak memory is read from /proc")
    frame, chosen = pd.DataFrame(counts(shape).astype(int)).add_prefix("s"), spread(shape[1])

    def peak_megabytes() -> float:
        options = ["--family", "poisson", "--discount", str(DISCOUNT), "-o", str(result)]
        command = [sys.executable, "-c", SCRIPT, "filter", str(source), *options]
        return int(subprocess.check_output(command)) * 1024 / 1e6

    def check(_: float) -> None:
        expected = frame.iloc[:, chosen].ewm(alpha=ALPHA).mean()
        agree(pd.read_csv(result, usecols=expected.columns)[expected.columns], expected)

    with tempfile.TemporaryDirectory() as folder:
        source, result = Path(folder, "wide.csv"), Path(folder, "means.csv")
        frame.rename_axis("t").to_csv(source)
        peak_megabytes()  # compiling takes memory too
        yield Contest(
            peak_megabytes,
            check=check,
            facts=lambda results: [Fact("peak memory", results["ewfast"], "MB", at_most=300)],
            note="A new process filters a 10 MB CSV file of 100 rows and 50,000 columns. Its peak "
            "resident memory includes Python and the libraries.",
            max_rounds=3,
        )
