"""The progress bar of long searches, bootstraps and samplers."""

from collections.abc import Iterable
from typing import Any

from tqdm.auto import tqdm

# Work that ends within this many seconds shows no bar, so that ordinary fits print nothing.
_QUIET_SECONDS = 3


def progress_bar(
    label: str, steps: Iterable[Any] | None = None, delay: float = _QUIET_SECONDS, **options: Any
) -> Any:
    """A tqdm bar that appears only for long work, never in a log file, and vanishes at the end."""
    return tqdm(steps, desc=label, delay=delay, disable=None, leave=False, **options)
