"""The ``lcformula`` command."""

from lcformula.cli.arguments import main

__all__ = ["main"]
