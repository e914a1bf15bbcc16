"""The ``lcformula`` command."""

from lcformula.cli.program import main

__all__ = ["main"]
