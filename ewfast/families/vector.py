"""What the families of k components share."""

from ..support import checks
from .base import Family
from .point import Params


class VectorFamily(Family):
    """A family of k components. If k is not given, the data or the anchor decide it."""

    is_vector = True
    least, most = 2, 10_000

    def __init__(self, k: int | None = None) -> None:
        name = f"{self.name}'s number of components"
        self.k = None if k is None else checks.whole(k, name, self.least, self.most)

    @property
    def size(self) -> int:
        if self.k is None:
            raise ValueError(f"give the number of components, as in ew.{type(self).__name__}(3)")
        return self.k

    def with_inputs(self, count: int) -> Family:
        if self.k not in (None, count):
            raise ValueError(
                f"y has {count} components on its last axis, but the model has {self.k}"
            )
        return self if self.k else type(self)(count)

    def with_width(self, width: int) -> Family:
        return self if self.k else type(self)(width)

    def _arguments(self) -> Params:
        return {"k": self.k}
