"""How values are cleaned, and how two values are graded into levels of agreement."""
