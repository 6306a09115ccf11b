"""A model of your own: truepost needs nothing else.

truepost validate --model dose_response.py
"""

import numpy as np
import pymc as pm

# Synthetic.
dose = np.array([0.5, 1.0, 2.0, 4.0, 8.0])
responded = np.array([1, 3, 6, 8, 11])

with pm.Model() as model:
    intercept = pm.Normal("intercept", 0, 3)
    slope = pm.HalfNormal("slope", 3)
    odds_ratio = pm.Deterministic("odds_ratio", pm.math.exp(slope))
    pm.Binomial("y", n=12, logit_p=intercept + slope * np.log2(dose), observed=responded)
