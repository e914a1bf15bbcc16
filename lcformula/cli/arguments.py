"""The command line's options and its handling of errors. It imports nothing heavy."""

import argparse
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from lcformula import __version__
from lcformula.exceptions import FormulaError, LcformulaError


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lcformula: error: {message} (see {self.prog} --help)\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.rpartition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} should have the form NAME=VALUE")
    return name.strip(), value.strip()


def _fixed_value(text: str) -> tuple[str, float]:
    name, value = _assignment(text)
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} is not a number") from None


def _add_shared(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seed", type=int, default=0)
    rule = command.add_argument_group("decision rule (by default, link at probability 0.5)")
    rule.add_argument("--false-match", type=float, metavar="RATE", help="of non-matches, linked")
    rule.add_argument("--false-nonmatch", type=float, metavar="RATE", help="of matches, rejected")
    rule.add_argument("--false-discovery", type=float, metavar="RATE", help="of links, false")
    rule.add_argument("--probability", type=float, help="link at this probability")
    files = command.add_argument_group("input files")
    files.add_argument("--encoding", default="utf-8", help="of text files (default: utf-8)")
    files.add_argument("--separator", help="if it is not found by itself")
    files.add_argument("--header-row", type=int, metavar="N", help="if it is not found by itself")
    files.add_argument("--sheet", help="of a workbook")


def _add_fit(commands: Any) -> None:
    fit = commands.add_parser("fit", help="fit a formula to a table of comparisons")
    fit.add_argument(
        "table", help="a CSV, Parquet or Excel file, or a built-in table: hospital_ssn"
    )
    fit.add_argument(
        "formula", nargs="?", default="1", help='such as "zip:tel | M==1" (default: 1)'
    )
    fit.add_argument("--counts", metavar="COLUMN", help="how many pairs each row stands for")
    fit.add_argument("--fields", type=_names, metavar="A,B,C", help="(default: all other columns)")
    fit.add_argument("--missing", default="marginalize", help="or disagree, level, drop, raise")
    fit.add_argument(
        "--blocked-on", type=_names, action="append", metavar="A,B", help="once a rule"
    )
    fit.add_argument("--labels", type=_names, metavar="COLUMN[,COLUMN]", help="reviewed status")
    fit.add_argument("--label-weights", metavar="COLUMN", help="the review's sampling weights")
    fit.add_argument("--classes", type=int, default=2)
    fit.add_argument("--prevalence-formula", metavar="FORMULA", help='such as "site + age"')
    fit.add_argument("--fixed", type=_fixed_value, action="append", metavar="NAME=VALUE")
    fit.add_argument("--select", action="store_true", help="search for interactions")
    fit.add_argument("--starts", type=int, metavar="N")
    fit.add_argument("--mode", default="default", help="or maximum")
    fit.add_argument("--cov-type", default="nonrobust", help="or HC0, bootstrap")
    fit.add_argument(
        "--accuracy", action="store_true", help="add sensitivity, specificity and more"
    )
    fit.add_argument("--format", default="text", choices=["text", "html", "latex", "csv"])
    fit.add_argument("--report", metavar="FILE", help="write an HTML report")
    fit.add_argument("--save", metavar="FILE", help="write the model as JSON")
    _add_shared(fit)


def parser() -> argparse.ArgumentParser:
    top = _Parser(prog="lcformula", description="Record linkage and latent class models.")
    top.add_argument("--version", action="version", version=f"lcformula {__version__}")
    commands = top.add_subparsers(dest="command", required=True)
    _add_fit(commands)
    return top


def _say(kind: str, message: object) -> None:
    text = str(message) if isinstance(message, FormulaError) else " ".join(str(message).split())
    print(f"lcformula: {kind}: {text}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    options = parser().parse_args(argv)
    try:
        from lcformula.cli import commands

        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            print(getattr(commands, options.command)(options), flush=True)
    except BrokenPipeError:
        sys.stdout = None
    except (LcformulaError, OSError) as error:
        _say("error", error)
        return 1
    except MemoryError:
        _say("error", "The machine ran out of memory.")
        return 1
    except KeyboardInterrupt:
        _say("interrupted", "files from earlier runs are unchanged")
        return 130
    return 0
