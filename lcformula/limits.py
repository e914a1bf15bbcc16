"""Limits on input, each checked before the memory is taken. docs/limits.md explains them."""

from lcformula.exceptions import LimitError

FORMULA_LENGTH = 20_000
FORMULA_NESTING = 30
CONDITION_LENGTH = 500
TERMS = 2_000
LEVELS = 100
GROUP_CELLS = 65_536
GROUP_DESIGN_ENTRIES = 20_000_000
PARAMETERS = 2_000
CLASSES = 50
BLOCKING_RULES = 32
UNPACKED_BYTES = 20_000_000_000
VALUE_LENGTH = 10_000
COMPARED_FIELDS = 24
FILES = 32
PAIRS_ON_A_PAGE = 20_000
CANDIDATE_PAIRS = 1_000_000_000
CANDIDATE_PAIRS_ON_SPARK = 1_000_000_000_000
PATTERNS_FROM_SPARK = 2_000_000
PAIRS_IN_ONE_FRAME = 50_000_000


def enforce(size: float, limit: int, what: str, advice: str = "") -> None:
    """Refuse a size above its limit."""
    if size > limit:
        raise LimitError(f"{what}: {size:,.0f} is past the limit of {limit:,}. {advice}".strip())
