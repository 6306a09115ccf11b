"""What a sampler is asked for, and the form in which it answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True)
class Request:
    draws: int
    tune: int
    chains: int
    seed: int
    cores: int = 1
    target_accept: float | None = None

    @property
    def acceptance(self) -> dict[str, float]:
        """The target acceptance as a keyword, or nothing, which leaves the sampler's default."""
        return {} if self.target_accept is None else {"target_accept": self.target_accept}


def as_tree(model: Any, variables: Mapping[str, Any], stats: Mapping[str, Any]) -> "xr.DataTree":
    """Arrays of shape (chain, draw, ...) as a DataTree with the model's dimensions."""
    import xarray as xr

    def dataset(arrays: Mapping[str, Any]) -> xr.Dataset:
        labelled = {}
        for name, values in arrays.items():
            unnamed = [f"{name}_dim_{at}" for at in range(values.ndim - 2)]
            labelled[name] = (("chain", "draw", *model.named_vars_to_dims.get(name, unnamed)), values)
        used = {dimension for dimensions, _ in labelled.values() for dimension in dimensions}
        return xr.Dataset(
            labelled, {name: list(labels) for name, labels in model.coords.items() if labels and name in used}
        )

    return xr.DataTree.from_dict({"posterior": dataset(variables), "sample_stats": dataset(stats)})
