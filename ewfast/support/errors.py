"""Exceptions that carry fields, so that each interface words them and nothing parses their text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any


@dataclass(frozen=True)
class Option:
    """An argument that a message names. `spelling` is for Python, if it is not ``name='value'``."""

    name: str
    value: str = ""
    spelling: str = ""

    def __str__(self) -> str:
        return self.spelling or (f"{self.name}={self.value!r}" if self.value else self.name)


FIT = Option("fit", spelling="ew.fit")
TIMES = Option("absent", "irregular", "times")  # a file has no other way to give them


class _Named:
    """Stands in a template for an option, whose value is the format: ``{absent:zero}``."""

    def __init__(self, name: str, spell: Callable[[Option], str]) -> None:
        self._name, self._spell = name, spell

    def __format__(self, value: str) -> str:
        return self._spell(Option(self._name, value))


class _Fields(dict[str, Any]):
    spell: Callable[[Option], str]

    def __missing__(self, name: str) -> _Named:
        return _Named(name, self.spell)


class InputError(ValueError):
    """Bad input. The message is `template` with its `fields`; any other name in it is an option."""

    def __init__(self, template: str, /, **fields: Any) -> None:
        self.template, self.fields = template, fields
        super().__init__(self.worded(str))

    def worded(self, spell: Callable[[Option], str]) -> str:
        """The message, with options as `spell` writes them."""
        fields = _Fields({k: spell(x) if type(x) is Option else x for k, x in self.fields.items()})
        fields.spell = spell
        return self.template.format_map(fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), self.template, **self.fields), ()


class BadArgument(InputError):
    """An argument out of range. Its fields are `name`, `rule`, `value` and `index`."""


class BadValue(InputError):
    """A bad value in a panel. Its fields are `name`, `value`, `series`, `position` and `rule`."""


class RepeatedRow(InputError):
    """Two rows of a long table for one series and time. Its field `rows` has their numbers."""


class UnknownFamily(InputError):
    """A saved family whose class is not known in this process. Its field `name` names it."""


@contextmanager
def naming(*parts: str) -> Iterator[None]:
    """Say which cell of a study's grid a bad input belongs to, if the cell has a name."""
    cell = ", ".join(filter(None, parts))
    try:
        yield
    except (TypeError, ValueError) as error:
        if not cell:
            raise
        if isinstance(error, InputError):
            fields = error.fields | {"cell": cell}
            raise type(error)("in the cell ({cell}): " + error.template, **fields) from error
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in the cell ({cell}): {error}") from error
