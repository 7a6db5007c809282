"""The commands' options. One that is not given is None, so the library's default applies."""

import argparse
import codecs
import re
import zoneinfo
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from .. import __version__
from ..support.errors import Option

_COMMANDS = {
    "filter": "estimate each step from the data up to it",
    "predict": "estimate each step from the data before it",
    "smooth": "estimate each step from all the data",
    "fit": "choose the parameters, and print them with their standard errors",
    "forecast": "print a dated table of the next steps, with intervals",
    "update": "bring a saved fit up to date with new rows, or with a corrected history",
    "backtest": "forecast the past, and score the forecasts beside rivals",
    "alarms": "list the latest values that are improbable under their forecast",
    "study": "measure the precision of a fit on simulated series",
}
_FITTING = "fit", "forecast", "backtest", "alarms"
_UNITS = {"W": "W", "D": "D", "d": "D", "h": "h", "min": "m", "s": "s", "ms": "ms"}


class UsageError(ValueError):
    """Options that are wrong whatever the file holds."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see {self.prog} --help")


def _list_of(kind: Callable[[str], Any]) -> Callable[[str], list[Any]]:
    def read(text: str) -> list[Any]:
        return [kind(part.strip()) for part in text.split(",")]

    read.__name__ = f"list of {kind.__name__}"  # argparse shows it in errors
    return read


def duration(text: str) -> Any:
    """A number, or a whole number with a unit."""
    if parts := re.fullmatch(rf"(\d+) ?({'|'.join(_UNITS)})", text):
        return np.timedelta64(int(parts[1]), _UNITS[parts[2]])  # type: ignore[call-overload]
    return float(text)


def period(text: str) -> Any:
    """A number of steps, or a word such as `year`."""
    if text.isalpha():
        return text.lower()
    return int(text) if text.isdigit() else float(text)


def anchor(text: str) -> Any:
    """Numbers, or the usual parameters as in `a=2,b=5` and `p=0.2,0.8`."""

    def numbers(text: str) -> Any:
        return np.squeeze(_list_of(float)(text))

    if "=" not in text:
        return numbers(text)
    before, *parts = re.split(r"(?:^|,)\s*(\w+)=", text)
    if before:
        raise ValueError(text)
    named = dict(zip(parts[::2], map(numbers, parts[1::2]), strict=True))
    if "covariance" in named:
        named["covariance"] = named["covariance"].reshape(-1, np.size(named.get("mean", 0)))
    return named


def separator(text: str) -> str:
    mark = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(mark.encode()) != 1 or mark in '"\r\n':
        raise ValueError(text)
    return mark


def encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name.removesuffix("-sig")
    except LookupError:
        raise ValueError(text) from None


def zone(text: str) -> str:
    try:
        return zoneinfo.ZoneInfo(text).key
    except (LookupError, OSError):
        raise ValueError(text) from None


def count(text: str) -> int:
    if int(text) < 0:
        raise ValueError(text)
    return int(text)


def _add_model(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("the model").add_argument
    others = ", or ets or counts; by default it is chosen" * (command in _FITTING)
    add("--family", metavar="NAME", help=f"such as poisson, gaussian or dirichlet{others}")
    grid = command == "study"  # which takes every combination of several values
    number, span = (_list_of(float), _list_of(duration)) if grid else (float, duration)
    several: Any = {"action": "append"} if grid else {}
    add("--discount", type=number, metavar="X", help="the weight kept per step, up to 1")
    add("--halflife", type=span, metavar="X", help="in place of --discount: 10, or 7D")
    add("--data-weight", type=number, metavar="X", help="from 0 to 1; the anchor gets the rest")
    add(
        "--anchor",
        type=anchor,
        metavar="X",
        help="the long-run mean, or parameters: a=2,b=5",
        **several,
    )
    add("--steady-start", action="store_true", help="start as GARCH packages do")
    add("--constant", type=number, metavar="X", help="the family's r, variance or scale")
    add("--categories", type=int, metavar="K", help="for categorical, with labels 0 to K-1")
    if command != "study":
        add("--time-unit", type=duration, metavar="X", help="what --discount is per, such as 1D")
    if command not in ("fit", "study", "backtest"):
        add("--load", metavar="FILE", help="take the model that `fit --save` wrote")
    if command not in ("fit", "study", "backtest", "alarms"):
        _add_position(add)
    if command in _FITTING:
        add("--method", choices=("two_step", "joint"), help="of fitting; two_step by default")
        add("--pool", choices=("none", "partial", "dynamics", "all"), help="what the series share")
        groups = "of similar series, such as a store, for --pool partial; repeatable"
        add("--groups", action="append", metavar="COL", help=groups)
        seasons = "steps in each season, or words: 12, or 7,365.25, or week,year"
        add("--period", type=_list_of(period), metavar="N", help=seasons)
        covariates = "the columns of covariates, which may be text"
        add("--x", type=_list_of(str), action="extend", metavar="COL,COL", help=covariates)
        add("--model", metavar="NAME", help="ets: auto (the default), combine, or such as MAdM")
        add("--criterion", choices=("aicc", "aic", "bic"), help="ets: for choosing the model")
        add("--loss", choices=("likelihood", "squared_error"), help="ets: what the fit optimises")
        add("--allow-negative", action="store_true", help="ets: even if no value is negative")
    if command in ("fit", "forecast"):
        add("--save", metavar="FILE", help="keep the fit, for --load or ew.load")


def _add_position(add: Callable[..., Any]) -> None:
    add("--history", action="store_true", help="the file is the fit's whole history, as corrected")
    add("--after", type=count, metavar="N", help="the file has no dates, and follows N steps")


def _add_update(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the fit").add_argument
    add("--load", metavar="FILE", required=True, help="the fit, which is replaced")
    add("--save", metavar="FILE", help="write the updated fit here instead")
    _add_position(add)
    ended = "a series that gets no more forecasts, with commas between its ids; repeatable"
    add("--ended", action="append", metavar="ID", help=ended)
    add("--ended-file", metavar="FILE", help="a table with the ids of such series")
    covariates = "the columns of covariates; by default those of the fit"
    add("--x", type=_list_of(str), action="extend", metavar="COL,COL", help=covariates)
    add("--future", metavar="FILE", help="take the covariates from this plan, and not the data")
    add("--patience", type=int, metavar="N", help="of later alarms; with 0 no baseline is kept")


def _add_columns(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the columns").add_argument
    add("--id", action="append", metavar="COL", help="names the series of a long table; repeatable")
    add("--time", action="append", metavar="COL", help="by default that of dates; repeat for parts")
    add("--no-time", action="store_true", help="the rows are the steps, in the file's order")
    add("--value", action="append", metavar="COL", help="by default all of numbers; repeatable")
    add("--skip", action="append", metavar="COL", help="a column to leave out; repeatable")
    add("--exposure", metavar="COL", help="the trials or the size of each step")
    add("--weights", metavar="COL", help="how many times each observation counts")
    add("--transpose", action="store_true", help="the file has a row for each series")
    add("--absent", choices=("zero", "missing", "irregular"), help="what a skipped period means")
    add("--freq", metavar="X", help="the calendar's step, such as D, B, W, MS, 15min or 1")
    add("--start", metavar="TIME", help="the series' first period, or a column that holds it")
    add("--end", metavar="TIME", help="the series' last period, or a column that holds it")


def _add_style(parser: argparse.ArgumentParser, has_future: bool) -> None:
    add = parser.add_argument_group("the file, if its form is in doubt").add_argument
    add("--encoding", type=encoding, metavar="NAME", help="such as cp1251 or shift_jis")
    add("--separator", type=separator, metavar="X", help="a character, tab or space")
    add("--decimal", choices=(".", ","), metavar="X", help="the decimal mark: . or ,")
    add("--date-format", metavar="X", help="as for strptime, such as %%d/%%m/%%Y")
    add("--zone", type=zone, metavar="NAME", help="of the local clock, such as Europe/Berlin")
    add("--sheet", metavar="NAME", help="of a workbook that has several")
    add("--header", type=_list_of(count), metavar="LINE", help="of the names: 3, 1,2 or 0 for none")
    add("--pad", action="store_true", help="rows may leave out their last cells")
    add("--footer", type=count, metavar="N", help="leave out the last N rows that are not empty")
    add("--missing", action="append", metavar="TEXT", help="marks a missing value; repeatable")
    add("--zero", action="append", metavar="TEXT", help="stands for 0; repeatable")
    if has_future:
        for name, kind in ("sheet", str), ("header", _list_of(count)), ("footer", count):
            add(f"--future-{name}", type=kind, metavar="X", help=f"as --{name}, for --future")


def measure(text: str) -> str:
    own = "rmse", "spread", "bias", "coverage", "width"
    if text not in (*own, "interval_coverage", "interval_width", "rejections"):
        raise ValueError(text)
    return text


def _add_study(parser: argparse.ArgumentParser) -> None:
    grid = "Lists of parameters, such as --discount 0.7,0.93 or a repeated --anchor, make a grid."
    add, names = parser.add_argument_group("the study", grid).add_argument, _list_of(str)
    add("--lengths", type=_list_of(int), metavar="N,N", required=True, help="of the series")
    add("--replications", type=int, metavar="N", help="of each cell; 1000 by default")
    add("--methods", type=names, metavar="A,B", help="two_step,joint by default")
    add("--pool", type=names, metavar="A,B", help="none, partial, dynamics, all; with --n-series")
    add("--n-series", type=int, metavar="N", help="in each replication; 1 by default")
    add("--exposure", type=float, metavar="X", help="the trials or the size of every step")
    add("--seed", type=int, metavar="N", help="by default the checkpoint's, or 0")
    add("--derived", type=names, metavar="A,B", help="also follow persistence or halflife")
    add("--intervals", action="store_true", help="also the coverage of the fit's own intervals")
    add("--test", action="store_true", help="also the size or power of the test of dynamics")
    add("--paths", action="store_true", help="also the errors of filter, predictor and smoother")
    add("--level", type=float, metavar="P", help="of intervals and bands; 95 by default")
    add("--measure", type=_list_of(measure), metavar="A,B", help="show only these: rmse,coverage")
    add("--decimals", type=count, metavar="N", help="for -o with a name ending in .tex or .md")
    add("--checkpoint", metavar="FOLDER", help="keep finished blocks there, and resume from them")
    add("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")


def _add_backtest(parser: argparse.ArgumentParser) -> None:
    add, names = parser.add_argument_group("the backtest").add_argument, _list_of(str)
    add("--horizon", type=int, metavar="N", help="steps ahead; 1 by default")
    add("--origins", type=names, metavar="X", help="how many (3), or their dates or positions")
    add("--step", type=int, metavar="N", help="between counted origins; the horizon by default")
    add("--window", type=int, metavar="N", help="fit on only so many of the latest steps")
    rivals = "naive, seasonal_naive, moving_mean, auto, ets or a family"
    add("--rivals", type=names, metavar="A,B", help=rivals)
    add("--cumulative", action="store_true", help="judge running totals, as over a lead time")
    add("--level", type=_list_of(float), metavar="P,P", help="of intervals; 80,95 by default")
    add("--quantile", type=_list_of(float), metavar="Q,Q", help="0.1 to 0.9 by default")
    add("--scale-lag", type=int, metavar="N", help="of the changes behind MASE; 1 by default")
    add("--by", type=names, metavar="A,B", help="scores by horizon, series or origin as well")
    add("--forecasts", action="store_true", help="print each forecast, in place of the scores")
    add("--n-paths", type=int, metavar="N", help="simulated for the quantiles")
    add("--seed", type=int, metavar="N", help="of those paths; 0 by default")


def _add_alarms(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("the alarms").add_argument
    add("--last", type=int, metavar="N", help="judge the last N steps: 1, or with --load all")
    add("--future", metavar="FILE", help="with --load, take the covariates from this plan")
    add("--chance", type=float, metavar="P", help="the limit in each tail; 0.005 by default")
    add("--side", choices=("both", "high", "low"), help="both by default")
    add("--patience", type=int, metavar="N", help="odd values before they are the new normal")


def _add_result(parser: argparse.ArgumentParser, command: str) -> None:
    add = parser.add_argument_group("the result").add_argument
    numbers = _list_of(float)
    add("-o", "--output", metavar="FILE", help="write .csv, .tsv or .parquet instead of printing")
    if command not in ("fit", "alarms"):
        add("--plot", metavar="FILE", help="also draw it, as .png, .svg or .pdf")
    if command == "study":
        _add_study(parser)
    elif command == "backtest":
        _add_backtest(parser)
    elif command == "alarms":
        _add_alarms(parser)
    elif command == "forecast":
        add("--horizon", type=int, metavar="N", default=1, help="steps ahead; 1 by default")
        add("--level", type=numbers, metavar="P,P", default=[80, 95], help="80,95 by default")
        add("--quantile", type=numbers, metavar="Q,Q", help="add quantiles, such as a stock level")
        add("--cumulative", action="store_true", help="running totals, as over a lead time")
        add("--shortfall", type=numbers, metavar="Q,Q", help="add the means beyond these quantiles")
        add("--lead-time", metavar="COLUMN", help="keep only each series' own step, named there")
        add("--total", action="store_true", help="forecast the sum of all series")
        add("--total-by", action="append", metavar="COLUMN", help="or of each group; repeatable")
        add("--total-weights", metavar="COLUMN", help="each series' factor in a total, as a price")
        add("--future", metavar="FILE", help="the planned values of --x, with times and any ids")
        add("--future-exposure", type=numbers, metavar="X", help="one for all steps, or one each")
        add("--future-times", type=_list_of(str), metavar="T,T", help="with --absent irregular")
        add("--n-paths", type=int, metavar="N", help="simulated for the intervals")
        add("--seed", type=int, metavar="N", help="of those paths; 0 by default")
    elif command != "fit":
        shown = "mean, variance, size, a parameter, observed, upper_tail or lower_tail"
        add("--show", type=_list_of(str), metavar="A,B", help=shown)
        add("--level", type=numbers, metavar="P,P", help="add bands for the mean, in percent")
        add("--quantile", type=numbers, metavar="Q,Q", help="add quantiles of the observation")
        add("--integrated", action="store_true", help="quantiles and tails allow for estimation")
    if command == "predict":
        add("--steps", type=int, metavar="N", help="how far ahead; 1 by default")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="ewfast",
        description="Exponentially weighted estimates and forecasts for CSV, Excel and Parquet.",
        epilog="example: ewfast filter sales.csv --family poisson --discount 0.9",
    )
    parser.add_argument("--version", action="version", version=f"ewfast {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in _COMMANDS.items():
        command = commands.add_parser(name, help=purpose, description=purpose, allow_abbrev=False)
        if name == "update":
            _add_update(command)
        else:
            _add_model(command, name)
            _add_result(command, name)
        if name != "study":
            kinds = "CSV, Excel, Parquet or a folder of it; - is stdin"
            command.add_argument("file", nargs="?" if name == "forecast" else None, help=kinds)
            _add_columns(command)
            _add_style(command, name in ("forecast", "update", "alarms"))
    return parser


def parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    return _parser().parse_args(arguments)


def flag_of(name: str) -> str:
    return "--" + name.replace("_", "-")


def spelt(option: Option) -> str:
    """One of the library's arguments as it is typed here, if it can be."""
    if option.name in _COMMANDS:
        return f"ewfast {option.name}"
    calls = [f"{name} -" for name in ("predict", "forecast", "backtest", "alarms")]
    calls += ["update - --load -", "study --lengths 1"]
    if not any(hasattr(parse(call.split()), option.name) for call in calls):
        return str(option)
    value = repr(option.value) if " " in option.value else option.value
    return f"{flag_of(option.name)} {value}".strip()


def given(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of these options that the user gave."""
    values = {name: getattr(options, name, None) for name in names}
    return {name: x for name, x in values.items() if x is not None and x is not False}


def refuse(options: argparse.Namespace, names: Sequence[str], reason: str) -> None:
    """An option is honoured or refused, never ignored."""
    for name in given(options, *names):
        raise UsageError(f"{flag_of(name)} {reason}")
