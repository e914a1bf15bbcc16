"""The structure of a model: its classes, their components, and its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lcformula._typing import Array
from lcformula.estimation.builder import ComponentBuilder
from lcformula.estimation.parts import Component, Factor, Parameter
from lcformula.formula.description import Formula
from lcformula.patterns.fields import Field


@dataclass(frozen=True, eq=False)
class Structure:
    """Everything about a model that does not depend on counts.

    Attributes
    ----------
    fields : tuple of Field
    classes : int
    components : tuple of Component
        Those of class 0, then those of class 1, and so on.
    parameters : tuple of Parameter
        In the order of every parameter vector.
    membership : (classes - 1, covariate columns) array
        The indices of the coefficients of class membership, the intercepts first.
    """

    fields: tuple[Field, ...]
    classes: int
    components: tuple[Component, ...]
    parameters: tuple[Parameter, ...]
    membership: Array

    @cached_property
    def names(self) -> list[str]:
        """The name of each parameter."""
        return [parameter.name for parameter in self.parameters]

    @cached_property
    def factors(self) -> list[Factor]:
        """Every factor once, however many components share it."""
        factors = (factor for component in self.components for factor in component.factors)
        return list(dict.fromkeys(factors))

    @cached_property
    def class_indicator(self) -> Array:
        """A (classes, components) matrix with 1 where a component belongs to a class."""
        return np.eye(self.classes)[:, [component.klass for component in self.components]]

    @cached_property
    def first_components(self) -> Array:
        """The index of each class's first component."""
        return self.class_indicator.argmax(axis=1)

    @cached_property
    def levels(self) -> Array:
        """The field and the code of every level, field by field: (2, levels)."""
        return np.array(
            [(j, code) for j, field in enumerate(self.fields) for code in range(field.size)]
        ).T

    @cached_property
    def agreement(self) -> Array:
        """How much agreement each of ``levels`` stands for, from 0 to 1. NaN if it has no rank."""
        return np.array([value for field in self.fields for value in field.agreement])

    @cached_property
    def group(self) -> int | None:
        """The index of the field that ``groups=`` names, if there is one.

        Its distribution in each class is free, which is the same as a prevalence for each group.
        """
        return next((j for j, field in enumerate(self.fields) if field.is_group), None)

    @cached_property
    def is_independent(self) -> bool:
        """Whether the fields are independent within each class, as in the Fellegi-Sunter model."""
        return all(parameter.role in ("class", "main") for parameter in self.parameters)

    @cached_property
    def has_random_effect(self) -> bool:
        return any(factor.is_probit for factor in self.factors)

    def with_role(self, *roles: str) -> Array:
        """The indices of the parameters that have any of these roles."""
        indices = [i for i, parameter in enumerate(self.parameters) if parameter.role in roles]
        return np.array(indices, dtype=int)

    def class_components(self, klass: int) -> list[Component]:
        return [component for component in self.components if component.klass == klass]

    def shares(self, klass: int) -> list[int]:
        """The indices of the log odds of a class's further components against its first."""
        components = self.class_components(klass)
        return [component.share for component in components if component.share is not None]


def build_structure(
    formula: Formula, fields: Sequence[Field], covariates: Sequence[str] = ()
) -> Structure:
    """The structure of a formula. ``covariates`` names the design's columns after the intercept."""
    builder = ComponentBuilder(formula, fields)
    columns = ["", *covariates]
    membership = [
        builder.parameter_index(column, klass, "class", term=column.split("[")[0])
        for klass in range(1, formula.classes)
        for column in columns
    ]
    components = [
        component for klass in range(formula.classes) for component in builder.components(klass)
    ]
    return Structure(
        tuple(fields),
        formula.classes,
        tuple(components),
        tuple(builder.parameters),
        np.array(membership, dtype=int).reshape(formula.classes - 1, len(columns)),
    )
