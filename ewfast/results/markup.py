"""Rows of text as a table in Markdown, LaTeX or HTML. Whatever a cell holds, it stays text."""

import re
from collections.abc import Mapping, Sequence
from html import escape
from itertools import groupby

Rows = Sequence[Sequence[str]]  # the first holds the names
# A column's name in two lines, of which the first may span its neighbours.
Headings = Mapping[str, tuple[str, str]]

# An underscore between two letters or digits is plain text in Markdown.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*"}  # after a \\, these would be read as its options
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _in_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", _one_line(text))


def _in_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _one_line(text).translate(_LATEX))  # -- would become a dash


def _latex_number(text: str) -> str:
    words = {"nan": "--", "inf": r"$\infty$", "-inf": r"$-\infty$"}
    text = re.sub(r"e\+?(-?)0*(\d+)$", r"\\times10^{\1\2}", text)
    return words.get(text, f"${text}$")


def markdown(rows: Rows, numeric: Sequence[bool], title: str, footer: str) -> str:
    """The title goes above the table, and the footer's lines in a list below."""
    names, *body = ([_in_markdown(cell) for cell in row] for row in rows)
    rule = ["--:" if right else "---" for right in numeric]
    table = "\n".join(f"| {' | '.join(row)} |" for row in (names, rule, *body))
    notes = "\n".join(f"- {_in_markdown(line)}" for line in footer.splitlines() if line.strip())
    return "\n\n".join(filter(None, [_in_markdown(title), table, notes])) + "\n"


def _spanning(headings: Sequence[str]) -> list[str]:
    """A line in which each run of a heading spans its columns, and the rules under them."""
    cells, rules, first = [], [], 1
    for heading, run in groupby(headings):
        count = len(list(run))
        cells.append(rf"\multicolumn{{{count}}}{{c}}{{{_in_latex(heading)}}}")
        rules += [rf"\cmidrule(lr){{{first}-{first + count - 1}}}"] * bool(heading)
        first += count
    return [" & ".join(cells) + r" \\", " ".join(rules)] if rules else []


def latex(rows: Rows, numeric: Sequence[bool], title: str, footer: str, headings: Headings) -> str:
    """A tabular for the package booktabs. The title and the footer become comments."""
    writers = [_latex_number if is_number else _in_latex for is_number in numeric]
    above, below = zip(*(headings.get(name, ("", name)) for name in rows[0]), strict=True)
    names = map(_in_latex, below)
    body = ([write(cell) for write, cell in zip(writers, row, strict=True)] for row in rows[1:])
    header, *lines = (" & ".join(row) + r" \\" for row in (names, *body))
    comments = [f"% {line}" for line in f"{title}\n{footer}".splitlines() if line]
    begin = rf"\begin{{tabular}}{{{''.join('r' if right else 'l' for right in numeric)}}}"
    ends = r"\bottomrule", r"\end{tabular}", ""
    top = r"\toprule", *_spanning(above), header, r"\midrule"
    return "\n".join([*comments, begin, *top, *lines, *ends])


def html(rows: Rows, numeric: Sequence[bool], title: str, footer: str) -> str:
    """For a notebook, which styles it. The classes keep MathJax away from dollar signs."""

    def line(row: Sequence[str], tag: str) -> str:
        sides = ("right" if is_number else "left" for is_number in numeric)
        cells = (
            f'<{tag} style="text-align: {side}; white-space: nowrap">{escape(cell)}</{tag}>'
            for cell, side in zip(row, sides, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    return "\n".join(
        [
            '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">',
            f"<p><b>{escape(title)}</b></p>",
            f"<table><thead>{line(rows[0], 'th')}</thead><tbody>",
            *(line(row, "td") for row in rows[1:]),
            "</tbody></table>",
            *(f"<p>{escape(note)}</p>" for note in footer.splitlines() if note.strip()),
            "</div>",
        ]
    )
