"""What a user can say about a file. Each field is an option of the command line."""

from collections.abc import Sequence
from typing import NamedTuple

# A lone dash is not here: accountants mean zero by it, and statisticians mean missing.
MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "\\n", ".", "..", "...", "***")


class Style(NamedTuple):
    """How a file is written. What is None is found from the file, or asked for if in doubt."""

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    date_format: str | None = None
    zone: str | None = None
    sheet: str | None = None
    header: Sequence[int] | None = None  # the lines with the names, or 0 if there is none
    pad: bool = False  # rows may leave out their last cells
    footer: int = 0  # rows to leave out at the end
    missing: Sequence[str] = ()
    zero: Sequence[str] = ()
    # If two files share the options, refusals wait here: the other file may need the option.
    declined: dict[str, str] | None = None

    @property
    def markers(self) -> list[str]:
        """The cells that stand for a missing value, in lower case."""
        return [*MISSING, *(marker.strip().lower() for marker in self.missing)]

    def refuse(self, options: Sequence[str], kind: str) -> None:
        for option in options:
            if getattr(self, option) != self._field_defaults[option]:
                self.decline(option, f"--{option} has no meaning for this file, which is {kind}")

    def decline(self, option: str, message: str) -> None:
        if self.declined is None:
            raise ValueError(message)
        self.declined[option] = message


class BadCell(ValueError):
    """A cell that cannot be read. The table adds its place, and shows it before `reason`."""

    def __init__(self, index: int, reason: str) -> None:
        super().__init__(reason)
        self.index, self.reason = index, reason
