"""What to try, by the kind of finding. Someone who tests a sampler on our density is not told to change a model."""

_WRONG_TARGET = (
    "Check that the model has the same prior and data as the case: rates against scales, sds against "
    "precisions, and the Jacobian of each transform. If it has, suspect the sampler."
)
CHECK_WEIGHTS = "Check that each weight is the target's density over the proposal's, with any Jacobian."
_WRONG_KERNEL = (
    "Check the acceptance ratio and the proposal's Hastings correction, and that adaptation stops after warm-up. A"
    " sampler with no Metropolis step is biased by its step size."
)
_ADVICE = {
    "invalid": "Look for overflow in the model, and for empty cells or a cut-off end in the files.",
    "support": "Check the prior's bounds, and that each variable is the parameter it is taken for.",
    "frozen": "Check that every parameter has a step method, and that its proposals are ever accepted.",
    "stall": (
        "Chains stall where the step is too large for the local curvature, as in a funnel's neck: reparameterise, or"
        " raise the target acceptance."
    ),
    "contradiction": "Check how the one is computed from the other. If one is something else, leave it out with only=.",
    "atom": "Look for values that are clipped, and for a sampler that falls back to its start or to a default.",
    "outlier": "Look for overflow, and for proposals that are accepted although their density is NaN or tiny.",
    "chain": "Compare that chain's start, tuning, seed and data with the others', and look for a second mode.",
    "drift": "Look for adaptation that goes on after warm-up, and for state that builds up along a chain.",
    "copied": "Give each chain its own seed, and check that no file is given twice.",
    "warm-up": "Drop the warm-up draws, or warm up for longer.",
    "mode": "Start chains in each mode, or use a sampler that tempers, such as SMC.",
    "tail": (
        "Samplers miss tails where the curvature changes, as in a funnel: reparameterise, or raise the target"
        " acceptance."
    ),
    "unmixed": "Run the chains for longer, or reparameterise the model.",
    "direction": (
        "A step size or a mass matrix that suits most directions may not suit this one. Warm up for longer, or adapt a"
        " dense mass matrix."
    ),
    "dependence": (
        "Check that each row holds one joint draw, and that no parameter is updated from a stale value of another."
    ),
}
_FOR_A_SAMPLER = _ADVICE | {
    "invalid": "Look for overflow in the integrator, and for a proposal that is accepted although its density is NaN.",
    "support": "Check that points go through the target's `to_parameters`, and that none of no density is accepted.",
    "frozen": "Check that every coordinate is updated, and that proposals are ever accepted.",
    "stall": "Chains stall where the step is too large for the local curvature. Try a smaller or a varying step.",
    "tail": "Samplers miss tails where the curvature changes. Try a smaller step, or one that varies.",
    "chain": "Compare how those chains are started, tuned and moved with the others, and look for a second mode.",
    "copied": "Give each chain its own seed, or split the key for each chain.",
    "unmixed": "Run the chains for longer, or tune the sampler.",
}


def advice_for(kind: str, of_our_density: bool, otherwise: str = _WRONG_TARGET) -> str:
    return _FOR_A_SAMPLER.get(kind, _WRONG_KERNEL) if of_our_density else _ADVICE.get(kind, otherwise)
