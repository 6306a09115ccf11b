"""What samplers call the columns that are no parameters: counters and bookkeeping."""

import re
import unicodedata

CHAIN_COUNTERS = tuple(
    word + ending
    for word in ("chain", "walker")
    for ending in ("", "s", "id", "idx", "index", "no", "nr", "num", "number")
)
# Counters within a chain come first, since R's `.draw` and cmdstanpy's `draw__` run on through all chains.
DRAW_COUNTERS = tuple(
    word + ending
    for word in ("iteration", "iter", "draw", "step")
    for ending in ("", "s", "id", "idx", "index", "no", "nr", "num", "number")
)
# As pandas, R, readr and Arrow head them. A parameter may be called so too, so the values decide.
ROW_NAMES = re.compile(r"|unnamed\d+|(index)?level\d|index|x|1|id|row(name|id|number)?s?|sample(id)?s?")

# As Stan, PyMC, nutpie, NumPyro and BlackJAX count a draw's leapfrog steps, each of which takes one gradient.
_GRADIENTS = r"n(um)?(leapfrogs?|(integration|leapfrog)?steps|grad(ient)?(s|evals))"
GRADIENTS = "n_gradients"
_BOOKKEEPING = re.compile(
    r"deviance|lp|(minus|neg)?(log|ln)(p|l|prob(ability)?|post(erior)?|prior|predictions|lik(e|elihood)?|density|joint)|lprior"
    r"|diverg(ing|ent)|numericalerror|accept(ed|ance)?(stat|rate|prob|ratio|fraction)|isaccept|acceptprob"
    r"|(max)?treedepth|nomstepsize|(max)?(hamiltonian)?energyerror|(hamiltonian|potential)energy"
    rf"|{_GRADIENTS}"
)
# These could be parameters, unless other bookkeeping stands beside them.
_AMBIGUOUS = ("energy", "stepsize", "accept", "accepted", "pd")
# PyMC ends a transformed parameter's name as Stan ends its bookkeeping.
_TRANSFORMED = re.compile(r".+_(log|logodds|log_exp_m1|interval|simplex|ordered|zerosum|sumto1|circular|chain)__")
_ARVIZ_NAMES = {"divergent": "diverging", "diverging": "diverging", "numericalerror": "diverging", "energy": "energy"}
_OTHER_GROUPS = re.compile(
    r"(warmup|unconstrained)_\w+|prior|predictions|\w+_predictive|log_(likelihood|prior)|sample_stats_prior"
)
_TUPLE_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(?<![\w.])(-?\d[\d.]*)""")


def bare(name: object) -> str:
    """A name without case and punctuation, so that `.chain`, `Chain` and `chain__` are one."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name))).casefold()


def bookkeeping(names: list[str]) -> dict[str, str]:
    """The sampler's statistics among these names, each with its name in `sample_stats`."""
    found = [
        name
        for name in names
        if (name.endswith("__") and not _TRANSFORMED.fullmatch(name)) or _BOOKKEEPING.fullmatch(bare(name))
    ]
    if found:
        found += [name for name in names if bare(name) in _AMBIGUOUS]
    return {name: _ARVIZ_NAMES.get(bare(name), name) for name in found}


def counts_gradients(name: str) -> bool:
    return bool(re.fullmatch(_GRADIENTS, bare(name)))


def is_other_group(name: str) -> bool:
    """Whether this is one of ArviZ's groups that have draws, but say nothing about the posterior's."""
    return bool(_OTHER_GROUPS.fullmatch(name))


def column_name(heading: object) -> str | None:
    """A heading as a variable's name, or None for a column of another group than the posterior and its statistics.

    ArviZ's `to_dataframe` heads columns with tuples, such as ``("posterior", "theta[0]", "Choate")``.
    """
    if isinstance(heading, tuple):
        parts = [str(part) for part in heading if part != ""]
    elif re.fullmatch(r"\('.*\)", str(heading)):
        parts = [part for item in _TUPLE_ITEM.findall(str(heading)) if (part := "".join(item))]
    else:
        return str(heading)
    group = parts.pop(0) if len(parts) > 1 and parts[0] in ("posterior", "sample_stats") else None
    name, *labels = parts or [""]
    if labels and not group and is_other_group(name):
        return None
    name = f"{name.partition('[')[0]}[{','.join(labels)}]" if labels else name
    return f"{name}__" if group == "sample_stats" else name
