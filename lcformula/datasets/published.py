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
# For each name, this gives the table's number in the paper, the true prevalence and the pairs'
# origin.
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
    """A published table of agreement patterns, as :func:`load` returns it.

    Attributes
    ----------
    name : str
        The name by which it was loaded.
    data : DataFrame
        A row for each pattern. It has a column for each field, with 1 for agreement and 0 for
        disagreement, and ``count``, the number of pairs.
    review : DataFrame
        The same rows and fields, with ``reviewed_matches`` and ``reviewed_nonmatches``: how many
        of the pattern's pairs the study found to be each. In the hospital tables only a sample
        was reviewed.
    prevalence : float
        The true share of matches, as the study's reviewers established it.
    description : str
        What the pairs are, and whom to credit.

    Examples
    --------
    >>> import lcformula as lcf
    >>> cancer = lcf.datasets.load("cancer_dob")
    >>> cancer.review[["reviewed_matches", "reviewed_nonmatches"]].sum().tolist()
    [20766, 310871]
    >>> res = lcf.lca("1", cancer.data, freq_weights="count").fit()
    >>> print(f"{res.prevalence:.4f} estimated, {cancer.prevalence} true")
    0.0625 estimated, 0.0626 true
    """

    name: str
    data: pd.DataFrame
    review: pd.DataFrame
    prevalence: float
    description: str


def load(name: str) -> Dataset:
    """Load one of the six tables of agreement patterns of Xu et al. (2019).

    Parameters
    ----------
    name : str
        One of the names below, which ``datasets.NAMES`` also lists.

    Returns
    -------
    Dataset
        Its ``data`` has the fields and ``count``, and its ``review`` the labels. Its
        ``description`` says whom to credit.

    See Also
    --------
    people : Make up records to link.

    Notes
    -----
    =============  ==========  ======  ==========  ======================
    name           pairs       fields  prevalence  blocked on
    =============  ==========  ======  ==========  ======================
    hospital_ssn   590,128     5       0.9695      social security number
    hospital_lnfn  14,665,148  6       0.0620      last and first name
    cancer_dob     331,637     4       0.0626      date of birth
    cancer_lnsex   732,897     5       0.0279      last name and sex
    inventors_1    150,000     5       0.1326      first or last name
    inventors_2    150,000     5       0.1326      first or last name
    =============  ==========  ======  ==========  ======================

    The hospital tables compare patients of two hospitals in central Indiana. Their review is a
    stratified sample whose weights are not published, so it cannot serve as ``labels``. The
    cancer tables come from the Cancer Registry of North Rhine-Westphalia, which labelled every
    pair. The inventors are those of US patents, and Ventura, Nugent and Fuchs labelled every pair.

    Only in the inventors' tables are the blocking fields among the columns. Fit those with
    ``blocked_on=[["first_name"], ["last_name"]]``.

    References
    ----------
    Xu, Li, Shen, Hui and Grannis (2019). Incorporating conditional dependence in latent class
    models for probabilistic record linkage: does it matter? doi:10.1214/19-AOAS1256

    Examples
    --------
    >>> import lcformula as lcf
    >>> lcf.datasets.load("hospital_ssn").data.head(2)
       zip  tel  middle_initial  last_name  sex  count
    0    0    0               0          0    0   5345
    1    0    0               0          0    1  48981
    """
    check_choice("name", name, NAMES)
    with resources.files(__package__).joinpath(f"{name}.csv").open() as file:
        table = pd.read_csv(file)
    table_number, prevalence, origin = _TABLES[name]
    return Dataset(
        name=name,
        data=table.drop(columns=["reviewed_matches", "reviewed_nonmatches"]),
        review=table.drop(columns="count"),
        prevalence=prevalence,
        description=f"{origin} Source: Table {table_number} of {_PAPER}.",
    )
