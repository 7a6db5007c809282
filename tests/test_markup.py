import numpy as np

from ewfast.results.table import Table

NAMES = ["[a] 5% & $x_1$ \\input{b}", "c|d -- <b>*e*</b>\n_f_ g_h"]
TABLE = Table("50%\ntitle", {"a_name": NAMES, "n": [1, 20], "x": [-1.5e-7, np.nan]}, "one\ntwo")


def test_latex_keeps_text_as_text():
    assert TABLE.to_latex().splitlines() == [
        *["% 50%", "% title", "% one", "% two"],
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"a\_name & n & x \\",
        r"\midrule",
        r"{[}a{]} 5\% \& \$x\_1\$ \textbackslash{}input\{b\} & $1$ & $-1.5\times10^{-7}$ \\",
        r"c\textbar{}d -{}- \textless{}b\textgreater{}{*}e{*}\textless{}/b\textgreater{} \_f\_ g\_h"
        r" & $20$ & -- \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_markdown_keeps_text_as_text():
    assert TABLE.to_markdown(2).splitlines()[2:] == [
        "| a_name | n | x |",
        "| --- | --: | --: |",
        r"| \[a\] 5% \& \$x_1\$ \\input{b} | 1 | 0.00 |",
        r"| c\|d -- \<b\>\*e\*\</b\> \_f\_ g_h | 20 | nan |",
        *["", "- one", "- two"],
    ]
