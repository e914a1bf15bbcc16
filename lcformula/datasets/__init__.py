"""The six pattern tables of Xu et al. (2019)."""

from lcformula.datasets.published import NAMES, Dataset, load

__all__ = ["NAMES", "Dataset", "load"]
