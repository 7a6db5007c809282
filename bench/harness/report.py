"""The Markdown table and the JSON file."""

import json
import platform
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
import psutil
from pytest_benchmark.plugin import get_cpu_info
from pytest_benchmark.utils import get_commit_info

import ewfast as ew

from . import ratios
from .chart import draw
from .contest import CORES, Fact
from .measure import Result, Timing, Verdict, amount, duration

_MARKS = (
    "Times are medians. † Divided by the core count, as the peer cannot use all cores. "
    "‡ Timed on a sample of the data and scaled up."
)


def setting(results: Sequence[Result]) -> dict[str, Any]:
    """The hardware and the software that the results are for."""
    versions = {"Python": platform.python_version(), "ewfast": ew.__version__}
    versions |= {name: version(name) for name in ("numba", "numpy")}
    versions |= sorted(pair for result in results for pair in result.versions.items())
    return _machine() | {"versions": versions}


@cache
def _machine() -> dict[str, Any]:
    features, commit = llvm.get_host_cpu_features(), get_commit_info()
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "commit": commit["id"][:7] + (" with changes" if commit["dirty"] else ""),
        "cpu": f"{get_cpu_info().get('brand_raw', platform.machine())}"
        f" ({llvm.get_host_cpu_name()})",
        "simd": next((name for name in ("avx512f", "avx2", "neon") if features.get(name)), "none"),
        "cores": CORES,
        "threads": ew.get_num_threads(),
        "memory_gib": round(psutil.virtual_memory().total / 2**30),
        "system": f"{platform.system()} {platform.machine()}",
    }


def tally(results: Sequence[Result]) -> str:
    counts = Counter(result.status for result in results)
    text = ", ".join(f"{count} {status}" for status, count in counts.most_common())
    if n_busy := sum(result.busy for result in results):
        text += f". The machine was busy during {n_busy}, so their times are not to be trusted"
    return text


def _table(head: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    cells = [[" ".join(cell.split()).replace("|", r"\|") for cell in line] for line in lines]
    widths = [max(map(len, column)) for column in zip(head, *cells, strict=True)]
    ruled = [head, ["-" * width for width in widths], *cells]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in ruled)


def _time(timing: Timing) -> str:
    sampled = timing.sample and timing.sample[0] < timing.sample[1]
    return duration(timing.seconds) + "†" * (timing.divisor > 1) + "‡" * bool(sampled)


def _verdict_lines(result: Result) -> Iterator[list[str]]:
    ours = _time(result.timings[0]) if result.timings else ""
    if not result.verdicts:
        yield [result.row, ours, "", "", "", "", result.status]
    for verdict in result.verdicts:
        theirs = _time(verdict.timing) if verdict.timing else ""
        copy = f"; {verdict.copy_ratio:.2f}× copy" if verdict.copy_ratio else ""
        outcome = "met (copy)" if verdict.by_copy else "met" if verdict.met else "**missed**"
        outcome += ", busy" * result.busy
        ratio = verdict.measured + copy
        yield [result.row, ours, verdict.against, theirs, ratio, verdict.target, outcome]


def verdict_table(results: Sequence[Result]) -> str:
    head = "row", "ewfast", "against", "its time", "measured", "target", "result"
    return _table(head, (line for result in results for line in _verdict_lines(result)))


def _details(result: Result) -> list[str]:
    def entry(timing: Timing) -> str:
        done, total = timing.sample or (1, 1)
        sample = f" (from {done:,} of {total:,})" if done < total else ""
        return f"{timing.name} {_time(timing)}{sample}"

    facts = (
        f"{fact.name}{fact.of and f' of {fact.of}'} {amount(fact.value, fact.unit)}"
        for fact in result.facts
    )
    return [result.row, "; ".join(map(entry, result.timings)), "; ".join(facts)]


def _notes(results: Sequence[Result]) -> Iterator[str]:
    rows_of = defaultdict(list)
    for result in results:
        for note in result.notes:
            rows_of[" ".join(note.split())].append(result.row)
    for note, rows in rows_of.items():
        words = [row.split("/") for row in rows]
        shared = [word for word in words[0][1:] if all(word in others for others in words)]
        patterns = dict.fromkeys("/".join([group, *shared]) for group, *_ in words)
        named = ", ".join(f"`{name}`" for name in (patterns if len(rows) > 4 else rows))
        yield f"- {f'{len(rows)} rows of ' * (len(rows) > 4)}{named}: {note}"


def hardware(about: dict[str, Any]) -> str:
    return f"{about['cpu']}, {about['cores']} cores"


def _ratio_table(first: str, found: Sequence[ratios.Ratio]) -> str:
    lines = ([ratio.job, ratio.rival.name, _time(ratio.rival), str(ratio)] for ratio in found)
    return _table((first, "against", "its time", "ewfast is"), lines) if found else "None."


def headline_table(results: Sequence[Result]) -> str:
    table = _ratio_table("job", ratios.headlines(results))
    if found := ratios.accuracies(results):
        lines = ([ratio.job, ratio.rival.name, f"{ratio.value:.3f}"] for ratio in found)
        table += "\n\n" + _table(("forecast error", "of", "over ewfast's"), lines)
    return table


def durations(results: Sequence[Result]) -> str:
    """Where the run's own time went."""
    groups: dict[str, float] = defaultdict(float)
    for result in results:
        groups[result.row.partition("/")[0]] += result.seconds
    return ", ".join(f"{x} {groups[x]:.0f} s" for x in sorted(groups, key=lambda x: -groups[x]))


def sections(results: Sequence[Result], about: dict[str, Any], chart: str) -> dict[str, str]:
    """The parts of a report, by the names under which docs/benchmarks.md takes them."""
    versions = ", ".join(f"{name} {number}" for name, number in about["versions"].items())
    details = (_details(result) for result in results if result.timings)
    return {
        "headlines": f"{headline_table(results)}\n\n{_MARKS}\n\n"
        f"![ewfast's speed and accuracy as ratios to its peers']({chart})",
        "slower": _ratio_table("row", ratios.slower(results)),
        "setting": "- Hardware: {cpu}, {simd}, {cores} cores, {memory_gib} GiB, {system}\n"
        "- Run: {date}, commit {commit}, ewfast on {threads} threads\n".format(**about)
        + f"- Versions: {versions}",
        "rows": f"Rows: {tally(results)}. Shapes are steps x series.\n\n{verdict_table(results)}",
        "contestants": _table(("row", "times", "other figures"), details),
        "notes": "\n".join(_notes(results)) or "None.",
    }


_TITLES = {
    "headlines": "# ewfast benchmarks",
    "slower": "## Where ewfast is slower",
    "setting": "## The run",
    "rows": "## Every row",
    "contestants": "## Every contestant",
    "notes": "## Notes",
}


def write(results: Sequence[Result], folder: Path, chart: bool = True) -> None:
    about = setting(results)
    folder.mkdir(parents=True, exist_ok=True)
    record = about | {"results": [asdict(result) for result in results]}
    (folder / "results.json").write_text(json.dumps(record, indent=1, default=float))
    parts = (
        f"{_TITLES[name]}\n\n{x}\n" for name, x in sections(results, about, "chart.png").items()
    )
    (folder / "results.md").write_text("\n".join(parts), encoding="utf-8")
    if chart:
        draw(results, hardware(about), folder / "chart.png")


def read(folders: Sequence[Path]) -> tuple[list[Result], dict[str, Any]]:
    """The results that were written to these folders, and the first one's setting."""
    records = [json.loads((folder / "results.json").read_text()) for folder in folders]
    results, about = {}, records[0]
    for record in records:
        about["versions"] |= record["versions"]
        for own in record["results"]:
            result = results[own["row"]] = Result(**own)
            result.timings = [Timing(**timing) for timing in own["timings"]]
            result.facts = [Fact(**fact) for fact in own["facts"]]
            result.verdicts = [
                Verdict(**x | {"timing": x["timing"] and Timing(**x["timing"])})
                for x in own["verdicts"]
            ]
    return list(results.values()), about
