"""Put a run's figures into docs/benchmarks.md. The rows of later runs replace those of earlier."""

import argparse
import re
from pathlib import Path

from .harness import report
from .harness.chart import draw

HERE = Path(__file__).parent


def publish(runs: list[Path], page: Path) -> None:
    """Each section goes between `<!-- NAME -->` and `<!-- end -->`. The page's prose stays."""
    results, about = report.read(runs)
    chart, text = page.with_suffix(".png"), page.read_text(encoding="utf-8")
    for name, section in report.sections(results, about, chart.name).items():
        if found := re.search(rf"(?s)<!-- {name} -->(.*?)<!-- end -->", text):
            text = f"{text[: found.start(1)]}\n{section}\n{text[found.end(1) :]}"
    draw(results, report.hardware(about), chart)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m bench.publish", description=__doc__)
    usual = [HERE / "results"]
    parser.add_argument("runs", nargs="*", type=Path, default=usual, metavar="FOLDER")
    publish(parser.parse_args().runs, HERE.parent / "docs/benchmarks.md")
