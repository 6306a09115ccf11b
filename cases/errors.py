"""The one family of exceptions that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches

# More names than this would bury the message.
MAX_NAMES_LISTED = 40


class InputError(ValueError):
    """Input that truepost can't use. The message names the cause."""


class DataError(InputError):
    """Data or draws that can't be read, or that no model could have produced."""


class PriorError(InputError):
    """A prior that is misspelt, incomplete or out of range."""


class ImproperPosteriorError(InputError):
    """The posterior has infinite mass, so there is no right answer to compare with."""


class AccuracyError(InputError):
    """The exact answer can't be computed to its stated accuracy."""


class ReachError(InputError):
    """A model whose structure leaves no exact posterior to be found."""

    def __str__(self) -> str:
        return (
            f"No exact posterior is in reach: {self.args[0]}. `truepost calibrate` checks a sampler by simulation "
            "instead."
        )


def listed(names: Iterable[str]) -> str:
    """Join names for a message, cutting a long list short."""
    names = list(names)
    rest = len(names) - MAX_NAMES_LISTED
    return ", ".join(names[:MAX_NAMES_LISTED]) + (f" and {rest} more" if rest > 0 else "")


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    """Say that `name` is unknown, and suggest the nearest known name."""
    known = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.5)
    hint = f" Did you mean {by_folded[nearest[0]]!r}?" if nearest else ""
    return f"There is no {what} {name!r}.{hint} Choose from: {listed(known) or 'none'}."
