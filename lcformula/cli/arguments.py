"""The command line's options and its handling of errors. It imports nothing heavy."""

import argparse
import atexit
import gc
import io
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from lcformula import __version__
from lcformula.exceptions import FormulaError, LcformulaError, LcformulaWarning


class _ArgumentParser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lcformula: error: {message} (see {self.prog} --help)\n")


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def _assignment(text: str) -> tuple[str, str]:
    name, sign, value = text.rpartition("=")
    if not sign:
        raise argparse.ArgumentTypeError(f"{text!r} should have the form NAME=VALUE")
    return name.strip(), value.strip()


def _assignments(text: str) -> list[tuple[str, str]]:
    return [_assignment(part) for part in text.split(",")]


def _fixed_value(text: str) -> tuple[str, float]:
    name, value = _assignment(text)
    try:
        return name, float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{value!r} is not a number") from None


def _prior(text: str) -> tuple[str, list[str]]:
    name, shapes = _assignment(text)
    return name, _names(shapes)


def _conditions(text: str) -> tuple[str, str, list[str]]:
    head, sign, conditions = text.partition("=")
    name, _, role = head.partition(":")
    if not sign or "left." in head or "right." in head:
        raise argparse.ArgumentTypeError(f"{text!r} should have the form NAME=CONDITION")
    return name.strip(), role.strip() or "anybody", conditions.split(";")


def _add_rule(command: argparse.ArgumentParser) -> None:
    rule = command.add_argument_group("decision rule (by default, link at probability 0.5)")
    rule.add_argument("--false-match", type=float, metavar="RATE", help="of non-matches, linked")
    rule.add_argument("--false-nonmatch", type=float, metavar="RATE", help="of matches, rejected")
    rule.add_argument("--false-discovery", type=float, metavar="RATE", help="of links, false")
    rule.add_argument("--probability", type=float, help="link at this probability")


def _add_shared(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seed", type=int, default=0)
    files = command.add_argument_group("input files")
    files.add_argument(
        "--encoding",
        type=_names,
        default="utf-8",
        help="of text, or one for each file (default: utf-8)",
    )
    files.add_argument("--separator", help="if it is not found by itself")
    files.add_argument("--header-row", type=int, metavar="N", help="if it is not found by itself")
    files.add_argument("--sheet", help="of a workbook")


def _add_fit(commands: Any) -> None:
    fit = commands.add_parser("fit", help="fit a formula to a table of comparisons")
    fit.add_argument("table", help="a data file, or a built-in table: hospital_ssn")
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
    fit.add_argument("--equal", type=_names, action="append", metavar="NAME,NAME")
    fit.add_argument("--prior", type=_prior, action="append", metavar="NAME=A,B", help="Beta")
    fit.add_argument("--groups", metavar="COLUMN", help="each has its own prevalence")
    fit.add_argument("--weights", metavar="COLUMN", help="survey weights")
    fit.add_argument("--cluster", metavar="COLUMN", help="for clustered standard errors")
    fit.add_argument("--strata", metavar="COLUMN", help="of a survey")
    fit.add_argument("--positive", type=_names, metavar="WORD,...", help="for a positive result")
    fit.add_argument("--na-values", type=_names, metavar="A,B", help="codes for a missing result")
    fit.add_argument("--about", choices=["pairs", "tests"], help="the terms of the summary")
    fit.add_argument("--posterior", action="store_true", help="add a sample of the posterior")
    fit.add_argument("--gof-test", action="store_true", help="add the bootstrap test of fit")
    fit.add_argument("--distal", metavar="COLUMN", help="add an outcome by class")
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
    _add_rule(fit)
    _add_shared(fit)


def _add_records(commands: Any, name: str, purpose: str, files: int | str) -> Any:
    """A command with the options that say how records are read and compared."""
    command = commands.add_parser(name, help=purpose, description=f"{purpose.capitalize()}.")
    command.add_argument(
        "files",
        nargs=files,
        metavar="[NAME=]FILE" if files == "+" else "FILE",
        help="CSV, Parquet, Excel, Stata, SAS or SPSS",
    )
    pair = " Write A/B where the files name a column differently." if files != 1 else ""
    command.add_argument(
        "--id", required=True, metavar="COLUMN", help=f"identifies a record.{pair}"
    )
    command.add_argument(
        "--compare",
        type=_assignments,
        action="extend",
        metavar="COLUMN=KIND,...",
        help="kinds: full_name, given_name, middle_name, surname, suffix, date, year, age:DATE, "
        "sex, address, postcode, place, location, phone, email, identifier, organisation, text, "
        "category, list; or thresholds, as in within:1:5, days:1:31, km:1:10, edits:1:2 and "
        "similarity:0.9:0.8. Join several columns with + (default: those that are recognised)",
    )
    command.add_argument(
        "--conditions",
        type=_conditions,
        action="append",
        metavar="NAME[:ROLE]=CONDITION;...",
        help='a field of your own, as in "alive=right.died >= left.seen"',
    )
    command.add_argument("--nicknames", metavar="FILE", help="formal names and further nicknames")
    command.add_argument("--placeholders", type=_names, metavar="A,B", help="further blanks")
    command.add_argument("--no-placeholders", action="store_true", help="take every value as real")
    command.add_argument(
        "--date-order",
        type=_names,
        metavar="ORDER",
        help="dmy, mdy or ymd, or days1900, days1960 or days1970 for day numbers; or one for each "
        "file, as in dmy,mdy",
    )
    command.add_argument("--model", metavar="FILE", help="take m and u from a saved model.json")
    command.add_argument("--threads", type=int, metavar="N")
    _add_shared(command)
    return command


def _add_linkage(commands: Any, name: str, purpose: str, files: int | str) -> None:
    command = _add_records(commands, name, purpose, files)
    command.add_argument(
        "--out",
        required=True,
        metavar="DIR",
        help="for links.csv, review.csv, clusters.csv, model.json and report.html",
    )
    command.add_argument(
        "--block",
        type=_names,
        action="append",
        metavar="KEY,KEY",
        help="once for each rule. A key is a column, COLUMN:3 for a prefix, or COLUMN:phonetic "
        "(default: chosen from the data)",
    )
    command.add_argument("--formula", help="(default: learned from the data)")
    if name == "link":
        command.add_argument(
            "--one-to-one", action="store_true", help="neither file has duplicates"
        )
    if name == "resolve":
        command.add_argument(
            "--unique",
            type=_names,
            action="extend",
            metavar="NAME,...",
            help="the files without duplicates",
        )
    command.add_argument("--no-term-frequency", action="store_true", help="treat all values alike")
    command.add_argument(
        "--sample", type=int, metavar="N", help="also write sample.csv, for review"
    )
    command.add_argument(
        "--reviewed", metavar="FILE", help="a filled-in sample.csv or review.csv, to evaluate on"
    )
    command.add_argument("--refit", action="store_true", help="fit again with --reviewed as labels")
    command.add_argument("--max-pairs", type=int, metavar="N")
    _add_rule(command)
    _add_register(command)
    if name != "dedupe":
        regression = command.add_argument_group("regression that allows for linkage error")
        regression.add_argument("--glm", metavar="FORMULA", help='such as "y ~ x", or "linked ~ x"')
        regression.add_argument("--family", choices=["gaussian", "binomial", "poisson"])
        regression.add_argument("--exposure", metavar="COLUMN")
        if name == "resolve":
            regression.add_argument("--glm-files", type=_names, metavar="NAME,NAME")


def _add_register(command: argparse.ArgumentParser) -> None:
    register = command.add_argument_group("registers and review")
    register.add_argument(
        "--previous",
        metavar="PATH",
        help="the folder of an earlier run, to add to; or its clusters.csv, to keep only the names",
    )
    register.add_argument("--rulings", action="append", metavar="FILE", help="decisions to obey")
    register.add_argument(
        "--review-page",
        type=int,
        nargs="?",
        const=200,
        metavar="N",
        help="also write review.html, with personal values, for the N most doubtful pairs "
        "(default: 200), or with --sample for that",
    )
    register.add_argument(
        "--show", type=_names, default=[], metavar="A,B", help="further columns on that page"
    )
    register.add_argument(
        "--explain",
        action="append",
        nargs="+",
        default=[],
        metavar="ID",
        help="two ids (in resolve, FILE:ID), or a cluster's name",
    )
    register.add_argument(
        "--doubtful", type=int, metavar="N", help="list the most doubtful clusters"
    )
    register.add_argument("--quality-by", type=_names, metavar="A,B", help="link rates by subgroup")
    register.add_argument(
        "--draws", type=int, metavar="N", help="also write draws.csv, of plausible clusters"
    )


def parser() -> argparse.ArgumentParser:
    top = _ArgumentParser(prog="lcformula", description="Record linkage and latent class models.")
    top.add_argument("--version", action="version", version=f"lcformula {__version__}")
    commands = top.add_subparsers(dest="command", required=True)
    _add_fit(commands)
    _add_linkage(commands, "dedupe", "find the duplicates in a file of records", files=1)
    _add_linkage(commands, "link", "link the records of two files", files=2)
    _add_linkage(commands, "resolve", "find the people in any number of files", files="+")
    _add_records(commands, "profile", "show how files would be read", files="+")
    return top


def _say(kind: str, message: object) -> None:
    text = str(message) if isinstance(message, FormulaError) else " ".join(str(message).split())
    print(f"lcformula: {kind}: {text}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A console that lacks a field's letters shows their codes.
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser().parse_args(argv)
    if argv is None:
        # The process is ours. Its imports make no garbage, and collecting would add a fifth.
        gc.set_threshold(1_000_000)
        atexit.register(gc.freeze)
    try:
        from lcformula.cli import commands

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            warnings.simplefilter("default", LcformulaWarning)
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
