"""Data for examples, tests and teaching. Nothing is downloaded.

:func:`load` gives the six tables of agreement patterns that Xu et al. (2019) published, for
:func:`lcformula.lca`. ``NAMES`` lists them.

* ``hospital_ssn`` and ``hospital_lnfn`` compare the patients of two hospitals.
* ``cancer_dob`` and ``cancer_lnsex`` come from a cancer registry, with every pair labelled.
* ``inventors_1`` and ``inventors_2`` compare inventors on US patents, with every pair labelled.

:func:`people` makes up records of people in households, with duplicates and the truth, for
:func:`lcformula.dedupe` and :func:`lcformula.link`. The keys of ``VARIATIONS`` name the other ways
in which it can write them, such as with nicknames or with ages in place of birth dates.

Examples
--------
>>> import lcformula as lcf
>>> lcf.datasets.load("cancer_dob").data.shape
(16, 5)
>>> list(lcf.datasets.people(1000).columns)
['id', 'first', 'last', 'sex', 'dob', 'street', 'zip', 'phone', 'person']
"""

from lcformula.datasets.published import NAMES, Dataset, load
from lcformula.datasets.synthetic import people
from lcformula.datasets.variations import VARIATIONS

__all__ = ["NAMES", "VARIATIONS", "Dataset", "load", "people"]
