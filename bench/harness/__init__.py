"""All that a file of rows needs."""

from pytest import skip

from .contest import CORES, AtMost, Contest, Fact, Faster, Peer, agree, yardstick
from .isolation import isolated
from .registry import Shape, row

__all__ = [
    "CORES",
    "AtMost",
    "Contest",
    "Fact",
    "Faster",
    "Peer",
    "Shape",
    "agree",
    "isolated",
    "row",
    "skip",
    "yardstick",
]
