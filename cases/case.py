"""A case: data and a prior, which together determine a posterior."""

from dataclasses import dataclass
from typing import Any

from truepost.cases.errors import InputError, unknown
from truepost.cases.families.normal import Rows
from truepost.cases.families.own import OwnDensity, OwnModel, is_pymc_model
from truepost.cases.family import Data, Family
from truepost.cases.priors.prior import Prior, PriorLike


@dataclass(frozen=True, init=False, eq=False)
class Case:
    """One problem.

    Parameters
    ----------
    data
        Numbers (an array, list or Series) for the normal model, or the data of any family, such as
        a `Summary` or a `Regression`. Or a ``pm.Model`` or a `Density`, which takes no `prior`.
    prior
        A text, a list of texts, typed objects, or a mapping from parameter names to either, or to
        distributions of PyMC, SciPy or PreliZ.
    name, about
        What reports call the case, and a line on why it is there.
    form
        Another way to write the PyMC model, where the family has one. The posterior is the same.
    left_out
        How many rows were dropped for an empty cell, counting those that a family's data dropped
        when it was made. Missing values among plain numbers are added to it.

    Examples
    --------
    >>> tp.Case([151.8, 139.7, 136.5], prior=["mu ~ Normal(178, 20)", "sigma ~ Uniform(0, 50)"]).prior
    mu ~ Normal(178, 20); sigma ~ Uniform(0, 50)
    """

    data: Data
    family: Family
    prior: Prior
    name: str
    about: str
    form: str | None
    left_out: int

    def __init__(
        self,
        data: Any,
        prior: PriorLike | None = None,
        *,
        name: str = "data",
        about: str = "",
        form: str | None = None,
        left_out: int = 0,
    ) -> None:
        data = OwnModel(data) if is_pymc_model(data) else data
        if not isinstance(data, Data):
            data = Rows(data)
            left_out += data.left_out
        # A case rebuilt from another's data and count must not count the same values again.
        left_out = max(left_out, data.left_out)
        own_priors = data.own_priors and (prior is None or prior == Prior({}))
        checked = Prior({}) if own_priors else Prior.read(prior)  # type: ignore[arg-type]
        data.check_prior(checked)
        if form is not None and form not in data.forms:
            raise InputError(unknown(f"form of the {data.family} model called", form, data.forms))
        vars(self).update(
            data=data, family=Family.of(type(data)), prior=checked, name=name, about=about, form=form, left_out=left_out
        )

    @classmethod
    def of(cls, given: Any) -> "Case | None":
        """A case itself, or the one that a ``pm.Model`` or a `Density` is. None for anything else."""
        if is_pymc_model(given) or isinstance(given, OwnDensity):
            return cls(given, name=getattr(given, "name", "") or (given.family if isinstance(given, Data) else "model"))
        return given if isinstance(given, Case) else None

    @property
    def written_twice(self) -> bool:
        """Whether the exact side is independent of the PyMC model, in the likelihood and in every prior."""
        return self.data.written_twice and self.prior.written_twice

    def exact(self) -> Any:
        """The exact `Posterior`, or an `InputError` that says why there is none."""
        return self.family.exact(self.data, self.prior)

    def model(self) -> Any:
        """The ``pm.Model`` or its template."""
        return self.family.model(self.data, self.prior, **({"form": self.form} if self.form else {}))

    def with_data(self, data: Any, name: str | None = None) -> "Case":
        """The same model and prior on other data."""
        return Case(data, self.prior, name=name or self.name, form=self.form)
