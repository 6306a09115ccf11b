"""What a sampler is asked for."""

from dataclasses import dataclass
from typing import Any

from truepost.cases.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Request(Settings):
    """The settings of one batch."""

    seed: int
    cores: int = 1
    particles: bool = False
    """Whether each "chain" is an independent run that starts from draws of the prior, as in SMC."""

    @property
    def options(self) -> dict[str, Any]:
        """The keywords that ``pm.sample`` and ``nutpie.sample`` share."""
        ours = ("resolution", "time_limit")
        return {name: value for name, value in self.chosen.items() if name not in ours} | {"cores": self.cores}


class ParticlesError(Exception):
    """A registered sampler turned out to be SMC, and must be run again with `Request.particles`."""
