"""The class that joins all the parts of a fit."""

from lcformula.results.goodness_of_fit import GoodnessOfFitResults
from lcformula.results.scoring import ScoringResults
from lcformula.results.studies import StudyResults


class FittedResults(StudyResults, ScoringResults, GoodnessOfFitResults):
    """All the numbers of a latent class fit, from which its summary, report and file are made.

    ``LatentClassResults`` adds the methods that make those three. Their modules rely on this class
    instead, so that imports form no circle.
    """
