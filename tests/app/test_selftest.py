import re

import pytest

from truepost.selftest import faults, run_fault

# What each explanation must say, from the direction of the fault that is planted.
EXPLANATIONS = {
    "No fault": "Agrees",
    "Variance 0.4% too large": "too wide",
    "SD 5% too small": "too narrow",
    "Only the scale wrong": "sigma is .* too high",
    "Log density doubled": "too narrow",
    "Jacobian missing": "sigma is .* too low",
    "Jacobian counted twice": "sigma is .* too high",
    "Wrong Hastings ratio": "sigma is .* too low",
    "Data ignored": "too low",
    "A parameter never updated": "sigma never moves",
    "Chains share a seed": "Chains 1, 2, 3 and 4 are identical.$",
    "Chains merge after a few steps": "identical after their first 10 draws",
    "Warm-up left in": "warm-up",
    "Variance's prior put on the sd": "sigma is .* too high",
    "Prior's location ignored": "mu is .* too low",
    "Rate taken for scale": "sigma is .* too low",
    "SD taken for precision": "mu is .* too high",
    "Right marginals, wrong dependence": "dependence",
    "A tail never visited": "sigma .*below",
    "A few wild draws": r"mu reaches .*, [45]\d\d sd from the exact median",
    "One chain of 16 off": "In chain 1, .* mu is .* too high",
    "One chain of 64 stalls": "Chain 1 stalls .* for 998 draws",
    "The last tenth drifts": r"the last \d+ draws of each chain, .* mu is .* too high",
    "51 spreads 2% too narrow": "too narrow",
    "Draws on a shell": "shell",
    "An X shape": "shape of an X",
    "Resonating HMC": "could be missed",
    "A variance that is not the sd squared": "sigma2 and sigma disagree",
    "A mode never visited": "No chain visited the mode that holds 98% of the mass",
}


@pytest.mark.parametrize("fault", faults(), ids=lambda fault: fault.name)
def test_each_planted_fault_is_caught_and_explained(fault):
    record = run_fault(fault, seed=2027)
    assert record.verdict == fault.expected
    assert re.search(EXPLANATIONS[fault.name], record.reasons[0]), record.reasons
