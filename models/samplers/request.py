"""What a sampler is asked for."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Request:
    """None leaves the library's own default."""

    draws: int
    tune: int | None
    chains: int
    seed: int
    cores: int = 1
    target_accept: float | None = None
    particles: bool = False
    """Whether each "chain" is an independent run that starts from draws of the prior, as in SMC."""

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that ``pm.sample`` and ``nutpie.sample`` share."""
        names = ("draws", "tune", "chains", "cores", "target_accept")
        return {name: value for name in names if (value := getattr(self, name)) is not None}
