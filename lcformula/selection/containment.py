"""Whether one model contains another, and whether it does so away from a boundary."""

from lcformula.exceptions import DataError
from lcformula.formula.description import Effect
from lcformula.model import LatentClassModel
from lcformula.model_results import LatentClassResults


def refuse_unnested(restricted: LatentClassModel, full: LatentClassModel) -> None:
    """Raise a ``DataError`` that names the cause, unless the full model contains the other."""
    rules = [model.table.blocking and model.table.blocking.rules for model in (restricted, full)]
    if rules[0] != rules[1] or (restricted.table.labelled is None) != (full.table.labelled is None):
        raise DataError(
            "The fits differ in blocking or labels, so their likelihoods do not compare."
        )
    if cause := _why_unnested(restricted, full):
        raise DataError(f"The full model does not contain the restricted one: {cause}.")


def _why_unnested(restricted: LatentClassModel, full: LatentClassModel) -> str | None:
    """What the full model lacks, as the end of a sentence; or None if it lacks nothing."""
    if restricted.df_model >= full.df_model or restricted.classes > full.classes:
        return "it has no more parameters or classes (the restricted fit comes first)"
    for effect in restricted.description.effects:
        if not _has_effect(full, effect):
            return f"it lacks {_effect_name(effect)}"
    if not _covariate_terms(restricted) <= _covariate_terms(full):
        return "it lacks a covariate"
    restricted_constraints, full_constraints = restricted.objective.fixed, full.objective.fixed
    if not full_constraints.given.items() <= restricted_constraints.given.items():
        return "it fixes a value that the restricted fit does not"
    if any(names not in restricted_constraints.equal for names in full_constraints.equal):
        return "it holds values equal that the restricted fit does not"
    return None


def _has_effect(model: LatentClassModel, effect: Effect) -> bool:
    """Whether a model has this effect or a more general one, in the same class or in every one."""
    classes = {other.klass for other in model.description.effects if _generalises(other, effect)}
    return effect.klass in classes or classes >= set(range(model.classes))


def _generalises(general: Effect, special: Effect) -> bool:
    if general.kind != special.kind or (general.equal and not special.equal):
        return False
    if special.kind == "re":
        # Further fields can have loadings of 0.
        return set(special.fields) <= set(general.fields)
    return set(special.fields) == set(general.fields)


def _effect_name(effect: Effect) -> str:
    if effect.kind == "term":
        return ":".join(effect.fields)
    return f"{effect.kind}({', '.join(effect.fields)})"


def _covariate_terms(model: LatentClassModel) -> set[frozenset[object]]:
    covariates = model.table.covariates
    return set(map(frozenset, covariates.terms)) if covariates else set()


def is_regular(restricted: LatentClassResults, full: LatentClassResults) -> bool:
    """Whether the likelihood ratio of two nested fits has its usual chi-square distribution.

    It does if both are identified, and the restricted one lies in the interior of the full model.
    """
    freed_probabilities = (
        restricted.model.objective.fixed.levels.items() - full.model.objective.fixed.levels.items()
    )
    return (
        restricted.model.classes == full.model.classes
        and _mixing_effects(restricted.model) == _mixing_effects(full.model)
        and all(0 < probability < 1 for _, probability in freed_probabilities)
        and restricted.identified
        and full.identified
        and not restricted.on_boundary.any()
    )


def _mixing_effects(model: LatentClassModel) -> set[tuple[str, int]]:
    """The kind and class of each random effect, point mass and subclass.

    Unlike an interaction, each of these vanishes only on a boundary.
    """
    return {
        (effect.kind, klass)
        for effect in model.description.effects
        for klass in range(model.classes)
        if effect.kind != "term" and effect.klass in (klass, None)
    }
