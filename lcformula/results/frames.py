"""A table of estimates that also answers statsmodels' ``summary_frame``."""

from collections.abc import Callable
from typing import ClassVar

import pandas as pd

from lcformula.summaries.document import Summary


class Estimates(pd.DataFrame):
    """A DataFrame with intervals, which can be had at another confidence too."""

    _metadata: ClassVar[list[str]] = []
    _internal_names: ClassVar[list[str]] = [*pd.DataFrame._internal_names, "_at"]
    _internal_names_set: ClassVar[set[str]] = set(_internal_names)

    @classmethod
    def of(cls, at: Callable[[float], pd.DataFrame], alpha: float) -> "Estimates":
        """``at`` gives the table for any alpha."""
        frame = cls(at(alpha))
        frame._at = at
        return frame

    def summary_frame(self, alpha: float | None = None) -> pd.DataFrame:
        """As a plain DataFrame, by default at the confidence that it has."""
        return pd.DataFrame(self) if alpha is None else self._at(alpha)

    def summary(self, alpha: float | None = None) -> Summary:
        return Summary("Estimates", {"": self.summary_frame(alpha)})
