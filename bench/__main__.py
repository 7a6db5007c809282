"""Measure ewfast against its peers. Other options go to pytest, such as --benchmark-save=NAME."""

import argparse
import sys
from pathlib import Path

from . import own
from .harness import registry, report, session


def words(text: str) -> list[str]:
    return text.replace(",", " ").split()


def main() -> int:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--rows", type=words, default=[], help="such as filter/float32,smooth; by default, all")
    add("--shape", type=words, default=[], help="steps x series, such as 500x3000,50x100000")
    add("--list", action="store_true", help="name the chosen rows and stop")
    add("--strict", action="store_true", help="exit with 1 if a target is missed")
    add("--output", type=Path, default=Path(__file__).with_name("results"), metavar="FOLDER")
    add("--file", type=Path, help="your own CSV file: the time, then a column for each series")
    add("--rival", metavar="MODULE:FUNCTION", help="your own peer for that file; see the README")
    add("--horizon", type=int, help="forecast the file's last steps, in place of filtering it")
    options, for_pytest = parser.parse_known_args()
    if not options.file and (options.rival or options.horizon is not None):
        parser.error("--rival and --horizon go with --file")
    if stray := [word for word in for_pytest if not word.startswith("-")]:
        parser.error(f"unexpected {stray[0]!r}; choose rows with --rows, and write --option=value")
    try:
        if options.file:
            every_row = own.rows_for(options.file, options.rival, options.horizon)
        else:
            every_row = registry.discover()
        shapes = [registry.read_shape(text) for text in options.shape]
        rows = registry.choose(every_row, options.rows, shapes)
    except ValueError as error:
        parser.error(str(error))
    if options.list:
        print(*(row.id for row in rows), sep="\n")
        return 0
    results, code = session.run(rows, options.output, for_pytest)
    if results:
        print(f"\n{report.verdict_table(results)}\n\n{report.tally(results)}.")
        print(f"\n{report.headline_table(results)}\n\nThe run took: {report.durations(results)}.")
        print(f"See results.md, results.json and chart.png in {options.output}")
    return code or int(options.strict and any(result.status == "missed" for result in results))


if __name__ == "__main__":
    sys.exit(main())
