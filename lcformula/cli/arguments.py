"""The commands, their options and their help. Nothing heavy is imported, so help is instant."""

import argparse
import textwrap
from argparse import ArgumentParser
from typing import Any, NoReturn

from lcformula import __version__
from lcformula.cli.value_types import (
    assignment_list,
    name_list,
    named_conditions,
    named_list,
    named_number,
)

# --review-page shows so many pairs by default, which a reviewer can decide in one sitting.
_REVIEW_PAGE_PAIRS = 200
# Descriptions are wrapped here, to fit a terminal of 80 columns beside examples that are not.
_TEXT_WIDTH = 78


class _ArgumentParser(ArgumentParser):
    """Reports a misused option in one line, without the long usage."""

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"lcformula: error: {message} (see {self.prog} --help)\n")


def build_parser() -> ArgumentParser:
    """The parser of the whole command line. The name of the command is parsed as ``command``."""
    parser = _ArgumentParser(
        prog="lcformula",
        description="Link records that belong to the same person, and fit latent class models.",
        epilog="Run lcformula COMMAND --help for a command's options and an example.",
    )
    parser.add_argument("--version", action="version", version=f"lcformula {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", required=True)
    _add_fit(commands)
    _add_dedupe(commands)
    _add_link(commands)
    _add_resolve(commands)
    _add_profile(commands)
    return parser


def _add_command(
    commands: Any, name: str, *, purpose: str, usage: str, description: str, example: str
) -> ArgumentParser:
    return commands.add_parser(
        name,
        help=purpose,
        usage=f"%(prog)s {usage} [options]",
        description=textwrap.fill(f"{purpose.capitalize()}. {description}", _TEXT_WIDTH),
        epilog=f"example:\n  lcformula {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )


def _add_fit(commands: Any) -> None:
    command = _add_command(
        commands,
        "fit",
        purpose="fit a latent class model to comparisons or test results",
        usage="TABLE [FORMULA]",
        description="The table has a column for each field or test, such as 1 for agreement and 0 "
        "for disagreement, and a row for each pair or subject. To link the records themselves, use "
        "dedupe, link or resolve.",
        example='hospital_ssn "zip:tel | M==1" --report fit.html',
    )
    command.add_argument(
        "table",
        metavar="TABLE",
        help="a data file, or the name of a built-in table such as hospital_ssn",
    )
    command.add_argument(
        "formula",
        nargs="?",
        default="1",
        metavar="FORMULA",
        help='which fields depend on each other: "zip:tel | M==1" lets those two do so among the '
        "matches (default: 1, for independence)",
    )
    _add_table_options(command)
    _add_model_options(command)
    _add_survey_options(command)
    _add_estimation_options(command)
    _add_fit_output_options(command)
    _add_rule_options(command, "decision rule (printed if any of these is given)")
    _add_file_options(command)


def _add_table_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("what the table holds").add_argument
    option("--counts", metavar="COLUMN", help="how many pairs or subjects each row stands for")
    option(
        "--fields",
        type=name_list,
        metavar="A,B,C",
        help="the columns to model (default: all that no other option names)",
    )
    option(
        "--missing",
        default="marginalize",
        metavar="HOW",
        help="what to do with a blank: marginalize (default) takes it as missing at random, "
        "disagree as the lowest level, and level as a level of its own; drop leaves out its row, "
        "and raise is an error",
    )
    option("--na-values", type=name_list, metavar="A,B", help="codes that mean a blank")
    option(
        "--positive",
        type=name_list,
        metavar="WORD,...",
        help="the words for a positive result, if they are not usual ones",
    )
    option(
        "--blocked-on",
        type=name_list,
        action="append",
        metavar="A,B",
        help="pairs were chosen for agreeing on all these fields; repeat for each blocking rule",
    )
    option(
        "--labels",
        type=name_list,
        metavar="COLUMN[,COLUMN]",
        help="the known status, as 1, 0 or blank; or two columns that count the reviewed matches "
        "and non-matches",
    )
    option("--label-weights", metavar="COLUMN", help="the sampling weights of the labelled rows")


def _add_model_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("model").add_argument
    option("--classes", type=int, default=2, metavar="N", help="latent classes (default: 2)")
    option("--select", action="store_true", help="add the interactions that the table needs")
    option(
        "--prevalence-formula",
        metavar="FORMULA",
        help='covariates of class membership, such as "site + age"',
    )
    option("--groups", metavar="COLUMN", help="populations that each have their own prevalence")
    option(
        "--fixed",
        type=named_number,
        action="append",
        metavar="NAME=VALUE",
        help='hold a probability or parameter at a value, as in "u(sex)=0.5"; may be repeated',
    )
    option(
        "--equal",
        type=name_list,
        action="append",
        metavar="NAME,NAME",
        help='hold values equal, as in "u(a),u(b)"; may be repeated',
    )
    option(
        "--prior",
        type=named_list,
        action="append",
        metavar="NAME=A,B",
        help='a Beta(A, B) prior, as in "sensitivity(pcr)=90,2"; may be repeated',
    )


def _add_survey_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("surveys").add_argument
    option("--weights", metavar="COLUMN", help="survey weights; for counts, use --counts")
    option("--cluster", metavar="COLUMN", help="clusters, for the standard errors to allow for")
    option("--strata", metavar="COLUMN", help="strata, for the standard errors to allow for")


def _add_estimation_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("estimation").add_argument
    option(
        "--starts",
        type=int,
        metavar="N",
        help="random starts (default: as many as it takes to find the best optimum again)",
    )
    option(
        "--mode",
        default="default",
        help="maximum returns the highest optimum even if its classes merely repeat one field; "
        "default passes over one that does and fits badly",
    )
    option(
        "--cov-type",
        default="nonrobust",
        metavar="TYPE",
        help="standard errors: nonrobust (default), HC0 for the sandwich, or bootstrap",
    )
    _add_seed(option)


def _add_fit_output_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("output").add_argument
    option(
        "--about",
        choices=["pairs", "tests"],
        help="report m, u and weights, or sensitivity and specificity (default: by the table)",
    )
    option(
        "--accuracy",
        action="store_true",
        help="add sensitivity, specificity, predictive values and likelihood ratios",
    )
    option("--gof-test", action="store_true", help="add a bootstrap test of goodness of fit")
    option("--posterior", action="store_true", help="add a summary of the Bayesian posterior")
    option("--distal", metavar="COLUMN", help="add this outcome's mean or shares in each class")
    option(
        "--format",
        default="text",
        choices=["text", "html", "latex", "csv"],
        help="the format of what is printed (default: text)",
    )
    option("--report", metavar="FILE", help="write an HTML report")
    option("--save", metavar="FILE", help="write the model as JSON")
    option(
        "--save-data",
        action="store_true",
        help="keep the rows in that file, even if their covariates could single people out",
    )


def _add_dedupe(commands: Any) -> None:
    command = _add_command(
        commands,
        "dedupe",
        purpose="find the duplicates in a file of records",
        usage="FILE --id COLUMN --out DIR",
        description="Records of the same person get the same cluster in clusters.csv. No training "
        "data are needed: the columns to compare, the blocking and the model are learned.",
        example="people.csv --id id --out results",
    )
    _add_record_options(command, files=1)
    _add_linkage_options(command)


def _add_link(commands: Any) -> None:
    command = _add_command(
        commands,
        "link",
        purpose="link the records of two files",
        usage="FILE FILE --id COLUMN --out DIR",
        description="The pairs that are the same person go to links.csv. Wherever the files name a "
        "column differently, write both names as LEFT/RIGHT.",
        example="cohort.csv deaths.csv --id id/certificate --out results",
    )
    _add_record_options(command, files=2)
    linking = _add_linkage_options(command)
    linking.add_argument(
        "--one-to-one",
        action="store_true",
        help="neither file has duplicates, so link each record at most once",
    )
    _add_regression_options(command)


def _add_resolve(commands: Any) -> None:
    command = _add_command(
        commands,
        "resolve",
        purpose="find the people in any number of files",
        usage="[NAME=]FILE ... --id COLUMN --out DIR",
        description="Records of the same person, within a file or across files, get the same "
        "cluster in clusters.csv. Wherever the files name a column differently, write A/B/C, with "
        "nothing for a file that lacks it.",
        example="gp=gp.csv lab=lab.csv ward=ward.csv --id id --out results",
    )
    _add_record_options(command, files="+")
    linking = _add_linkage_options(command)
    linking.add_argument(
        "--unique",
        type=name_list,
        action="extend",
        metavar="NAME,...",
        help="the files that have no duplicates",
    )
    regression = _add_regression_options(command)
    regression.add_argument(
        "--glm-files",
        type=name_list,
        metavar="NAME,NAME",
        help="the two files of the regression, if there are more",
    )


def _add_profile(commands: Any) -> None:
    command = _add_command(
        commands,
        "profile",
        purpose="show how files would be read, without linking them",
        usage="[NAME=]FILE ... --id COLUMN",
        description="It lists the columns that would be compared, how much of each is blank, and "
        "what the files write differently.",
        example="people.csv --id id",
    )
    _add_record_options(command, files="+")
    _add_computation_options(command)
    _add_file_options(command)


def _add_record_options(command: ArgumentParser, files: int | str) -> None:
    """Add the files, whose number is given as for ``nargs``, and how their records are compared."""
    # The record commands share their code, which reads these whether or not a command has them.
    command.set_defaults(
        one_to_one=False,
        unique=None,
        previous=None,
        rulings=None,
        no_term_frequency=False,
        glm=None,
        glm_files=None,
    )
    metavar, description = "FILE", "records in CSV, Parquet, Excel, Stata, SAS or SPSS"
    if files == "+":
        metavar = "[NAME=]FILE"
        description += ". Without a NAME, a file such as lab.csv goes by the name lab"
    command.add_argument("files", nargs=files, metavar=metavar, help=description)
    option = command.add_argument_group("columns").add_argument
    option("--id", required=True, metavar="COLUMN", help="the column that identifies a record")
    option(
        "--compare",
        type=assignment_list,
        action="extend",
        metavar="COLUMN=KIND,...",
        help="the columns to compare, as in first=given_name,dob=date (default: those whose "
        "headers are recognised). The kinds are full_name, given_name, middle_name, surname, "
        "suffix, date, year, age:DATE, sex, address, postcode, place, location, phone, email, "
        "identifier, organisation, text, category and list; or thresholds, as in within:1:5, "
        "days:1:31, km:1:10, edits:1:2 and similarity:0.9:0.8. Join several columns with +",
    )
    option(
        "--conditions",
        type=named_conditions,
        action="append",
        metavar="NAME[:ROLE]=CONDITION;...",
        help='a comparison of your own, with a level for each condition, as in "alive=right.died '
        '>= left.seen". ROLE says who else meets it beyond chance: anybody (default), nobody, '
        "family, home, name or title",
    )
    option(
        "--date-order",
        type=name_list,
        metavar="ORDER",
        help="how dates are written, if their values do not settle it: dmy, mdy or ymd, or "
        "days1900, days1960 or days1970 for day numbers. Give one for all files, or one for each, "
        "as in dmy,mdy",
    )
    option("--nicknames", metavar="FILE", help="further nicknames, beside their formal names")
    option(
        "--placeholders",
        type=name_list,
        metavar="A,B",
        help='further values that mean a blank, beside those that are found, such as "Unknown"',
    )
    option("--no-placeholders", action="store_true", help="take every value as real")
    option(
        "--model",
        metavar="FILE",
        help="keep the comparisons, m and u of an earlier run's model.json",
    )


def _add_linkage_options(command: ArgumentParser) -> Any:
    """Add the options of every command that links. Return the group to which a command may add."""
    linking = command.add_argument_group("linking")
    option = linking.add_argument
    option(
        "--out",
        required=True,
        metavar="DIR",
        help="the folder for links.csv, review.csv, clusters.csv, model.json and report.html",
    )
    option(
        "--block",
        type=name_list,
        action="append",
        metavar="KEY,KEY",
        help="compare the pairs that agree on all these keys; repeat for each rule. A key is a "
        "column, COLUMN:3 for a prefix, or COLUMN:phonetic (default: chosen from the data)",
    )
    option(
        "--max-pairs",
        type=int,
        metavar="N",
        help="refuse blocking rules that make more pairs (default: a billion)",
    )
    option(
        "--formula",
        help='which fields depend on each other, as in "last:zip | M==0" (default: learned)',
    )
    option(
        "--no-term-frequency",
        action="store_true",
        help="do not count agreement on a rare value for more than on a common one",
    )
    option(
        "--previous",
        metavar="PATH",
        help="the folder of an earlier run, to add to; or its clusters.csv, to keep only the "
        "clusters' names",
    )
    _add_rule_options(command, "decision rule (by default, link at probability 0.5)")
    _add_review_options(command)
    _add_inspection_options(command)
    _add_computation_options(command)
    _add_file_options(command)
    return linking


def _add_review_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("clerical review").add_argument
    option("--sample", type=int, metavar="N", help="write sample.csv, with N pairs to review")
    option(
        "--reviewed",
        metavar="FILE",
        help="a filled-in sample.csv or review.csv, from which to estimate precision and recall",
    )
    option("--refit", action="store_true", help="fit again, with --reviewed as labels")
    option(
        "--review-page",
        type=int,
        nargs="?",
        const=_REVIEW_PAGE_PAIRS,
        metavar="N",
        help="write review.html, on which to decide the N most doubtful pairs (default: "
        "%(const)s), or those of --sample. It holds personal values",
    )
    option("--show", type=name_list, default=[], metavar="A,B", help="further columns on that page")
    option(
        "--rulings",
        action="append",
        metavar="FILE",
        help="decisions on pairs to obey, such as that page exports; may be repeated",
    )


def _add_inspection_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("a closer look at the links").add_argument
    option(
        "--explain",
        action="append",
        nargs="+",
        default=[],
        metavar="ID",
        help="explain a pair, by two ids (in resolve, each as NAME:ID); or a cluster, by its name",
    )
    option("--doubtful", type=int, metavar="N", help="list the N most doubtful clusters")
    option(
        "--quality-by",
        type=name_list,
        metavar="A,B",
        help="list link rates and expected errors in the subgroups of these columns",
    )
    option(
        "--draws", type=int, metavar="N", help="write draws.csv, with N plausible sets of clusters"
    )


def _add_regression_options(command: ArgumentParser) -> Any:
    """Add the options of a regression across two files, and return their group."""
    regression = command.add_argument_group("regression that allows for linkage error")
    option = regression.add_argument
    option(
        "--glm",
        metavar="FORMULA",
        help='a regression on the columns of both files, such as "y ~ x"; or "linked ~ x" if the '
        "outcome is to have a partner",
    )
    option(
        "--family",
        choices=["gaussian", "binomial", "poisson"],
        help="the outcome's distribution (default: gaussian, or binomial for linked)",
    )
    option("--exposure", metavar="COLUMN", help="the time at risk, for the poisson family")
    return regression


def _add_rule_options(command: ArgumentParser, title: str) -> None:
    option = command.add_argument_group(title).add_argument
    rates = {
        "--false-match": "link at most this share of the non-matches",
        "--false-discovery": "or else: let at most this share of the links be false",
        "--false-nonmatch": "reject at most this share of the matches; with either of the above, "
        "pairs between the two thresholds are left to review",
    }
    for name, description in rates.items():
        option(name, type=float, metavar="RATE", help=description)
    option("--probability", type=float, metavar="P", help="in place of rates: link from P upward")


def _add_computation_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("computation").add_argument
    option("--threads", type=int, metavar="N", help="threads to use (default: one for each core)")
    _add_seed(option)


def _add_seed(option: Any) -> None:
    option("--seed", type=int, default=0, metavar="N", help="seeds all that is random (default: 0)")


def _add_file_options(command: ArgumentParser) -> None:
    option = command.add_argument_group("reading files").add_argument
    option(
        "--encoding",
        type=name_list,
        default="utf-8",
        metavar="NAME",
        help="the encoding of text files, such as cp1252; or one for each file, with commas "
        "(default: utf-8)",
    )
    option(
        "--separator",
        metavar="CHAR",
        help="the character between values, or tab (default: detected)",
    )
    option(
        "--header-row",
        type=int,
        metavar="N",
        help="the row that names the columns, counted from 1 (default: detected)",
    )
    option("--sheet", metavar="NAME", help="the sheet of a workbook, if several hold data")
