"""truepost tells whether MCMC draws come from the right posterior.

>>> import truepost as tp
>>> round(tp.exact(tp.load_case("tapwater"))["mu"].mean(), 4)
45.8428
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from truepost.public import *  # noqa: F403

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    """The public names load on first use, so that `truepost --help` does not wait for NumPy."""
    if name in ("Posterior", "OneParameter"):
        return getattr(import_module("truepost.analytic.posterior"), name)
    # A submodule that is not yet imported is asked for here too.
    if name == "__all__" or not (name.startswith("_") or find_spec(f"truepost.{name}")):
        public = import_module("truepost.public")
        if name == "__all__" or name in public.__all__:
            return getattr(public, name)
    raise AttributeError(f"module 'truepost' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__getattr__("__all__"))
