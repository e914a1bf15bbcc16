"""The published tables, their review counts and their credits."""

from dataclasses import dataclass
from importlib import resources

import pandas as pd

from lcformula.exceptions import check_choice

_PAPER = (
    "Xu, Li, Shen, Hui and Grannis (2019), Incorporating conditional dependence in latent class "
    "models for probabilistic record linkage: does it matter?, doi:10.1214/19-AOAS1256"
)
_HOSPITAL = (
    "Patients of two hospitals in central Indiana, blocked on {}. Collected and reviewed by Xu et "
    "al. The review is a stratified sample whose weights are not published, so it does not give "
    "the prevalence or an AUC, and is no example for labels=."
)
_CANCER = (
    "Pairs from the Cancer Registry of North Rhine-Westphalia, blocked on {}, all labelled by the "
    "registry (Schmidtmann et al. 2009)."
)
_RECOVERED = (
    " The counts of patterns 00011, 00111 and 01001 (46, 4 and 78) were illegible in our copy of "
    "the paper. They were recovered by search: they give the published total, and reproduce the "
    "legible expected counts to 0.005."
)
_INVENTORS = (
    "Pairs of inventors on US patents, all labelled by Ventura, Nugent and Fuchs (2015). Every "
    'pair agrees on first or last name: fit with blocked_on=[["first_name"], ["last_name"]].'
)
# The paper's table, the true prevalence, and what the pairs are.
_TABLES = {
    "hospital_ssn": (2, 0.9695, _HOSPITAL.format("social security number")),
    "hospital_lnfn": (3, 0.0620, _HOSPITAL.format("last and first name")),
    "cancer_dob": (5, 0.0626, _CANCER.format("date of birth")),
    "cancer_lnsex": (5, 0.0279, _CANCER.format("last name and sex") + _RECOVERED),
    "inventors_1": (7, 0.1326, _INVENTORS),
    "inventors_2": (7, 0.1326, _INVENTORS),
}
NAMES = tuple(_TABLES)


@dataclass(frozen=True)
class Dataset:
    """A table of agreement patterns.

    Attributes
    ----------
    data : DataFrame
        The fields (1 is agreement) and ``count``.
    review : DataFrame
        The fields, ``reviewed_matches`` and ``reviewed_nonmatches``.
    prevalence : float
        The true share of matches, as the study's reviewers established it.
    description : str
        What the pairs are, and whom to credit.
    """

    name: str
    data: pd.DataFrame
    review: pd.DataFrame
    prevalence: float
    description: str


def load(name: str) -> Dataset:
    """One of the tables in ``NAMES``."""
    check_choice("name", name, NAMES)
    with resources.files(__package__).joinpath(f"{name}.csv").open() as file:
        table = pd.read_csv(file)
    number, prevalence, story = _TABLES[name]
    data = table.drop(columns=["reviewed_matches", "reviewed_nonmatches"])
    description = f"{story} Source: Table {number} of {_PAPER}."
    return Dataset(name, data, table.drop(columns="count"), prevalence, description)
