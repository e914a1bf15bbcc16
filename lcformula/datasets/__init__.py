"""The six pattern tables of Xu et al. (2019), and a generator of synthetic people."""

from lcformula.datasets.published import NAMES, Dataset, load
from lcformula.datasets.synthetic import people
from lcformula.datasets.variations import VARIATIONS

__all__ = ["NAMES", "VARIATIONS", "Dataset", "load", "people"]
