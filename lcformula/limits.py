"""Limits on input, each checked before the memory is taken.

They are judgements. Each lies well above what real work needs, and turns a mistake that would
exhaust the machine into an error that names its cause. docs/limits.md lists them for users.
"""

from lcformula.exceptions import LimitError

# Formulas and conditions are parsed by recursion, so their characters and depth are bounded.
FORMULA_LENGTH = 20_000
FORMULA_NESTING = 30
CONDITION_LENGTH = 500
# A short formula such as (a + b + ...)**20 can expand to more terms than patsy could build.
TERMS = 2_000

# The levels of a field are coded in one signed byte, so this must stay below 127.
LEVELS = 100
# Fields that interactions join are normalised on their full grid. This allows 16 binary fields.
GROUP_CELLS = 65_536
# The design on such a grid is dense. This many entries take 160 MB.
GROUP_DESIGN_ENTRIES = 20_000_000
# Every Newton step factorises a dense Hessian, at a cost that grows as the cube of this number.
PARAMETERS = 2_000
# Each class adds a full set of parameters, and more optima for the search to tell apart.
CLASSES = 50
# A pair is checked against all earlier rules, and a fit sums over the overlaps of the rules.
BLOCKING_RULES = 32

# A file in a zip archive is unpacked in memory, and a small archive can hold a huge one.
UNPACKED_BYTES = 20_000_000_000
# The cost of comparing two strings grows with the product of their lengths.
VALUE_LENGTH = 10_000
# A pair's pattern is one integer, with a digit for each compared field and for its pair of files.
COMPARED_FIELDS = 24
FILES = 32
# A review page holds all of its pairs in one HTML file, which a browser must load.
PAIRS_ON_A_PAGE = 20_000
# These are the defaults of max_pairs=. They stop a loose blocking rule before the comparing starts.
CANDIDATE_PAIRS = 1_000_000_000
CANDIDATE_PAIRS_ON_SPARK = 1_000_000_000_000
# The distinct rows of a Spark DataFrame are collected on the driver.
PATTERNS_FROM_SPARK = 2_000_000
# A DataFrame of pairs, with their ids, must fit in the memory of one machine.
PAIRS_IN_ONE_FRAME = 50_000_000


def enforce(size: float, limit: int, what: str, advice: str = "") -> None:
    """Raise a LimitError if ``size`` is above ``limit``. ``what`` says what was counted."""
    if size > limit:
        raise LimitError(f"{what}: {size:,.0f} is past the limit of {limit:,}. {advice}".strip())
