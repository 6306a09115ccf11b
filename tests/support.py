"""What several test files share."""

import subprocess
import sys
from pathlib import Path

import numpy as np
from scipy import signal, stats

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared"
EXAMPLES = ROOT / "examples"
TAPWATER_PRIOR = "NormalGamma(m0=35, n0=25, s2_0=156.25, v0=24)"


def tapwater_draws(seed, chains=4, draws=1000, correlation=0.0):
    """Exact chains from the textbook's posterior, made without truepost."""
    noise = np.random.default_rng(seed).standard_normal((2, chains, draws))
    noise[..., 1:] *= np.sqrt(1 - correlation**2)
    first, second = signal.lfilter([1], [1, -correlation], noise)
    sigma = stats.gamma(26, scale=1 / (26 * 459.8774860667634)).isf(stats.norm.cdf(first)) ** -0.5
    return {"mu": 45.842830188679244 + second * sigma / np.sqrt(53), "sigma": sigma}


def autoregressive(rng, shape, correlation=0.0):
    """Stationary standard normal chains, as (chain, draw, ...)."""
    noise = rng.standard_normal(shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return signal.lfilter([1], [1, -correlation], noise, axis=1)


def modules_imported_by(*arguments, cwd=None):
    """The top-level modules that a command has loaded when it ends."""
    code = (
        "import atexit, sys; from truepost.cli import main\n"
        "atexit.register(lambda: print(*{name.split('.')[0] for name in sys.modules}, file=sys.stderr)); main()"
    )
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, text=True, cwd=cwd)
    assert done.returncode == 0, done.stderr
    return set(done.stderr.split())


def check_draws(draws, posterior):
    """The judgement of draws against a posterior that belongs to no case."""
    from truepost.comparisons.draws.matching import find_draws
    from truepost.comparisons.statistics.batch import examine
    from truepost.comparisons.statistics.reference import Reference
    from truepost.comparisons.verdict import judge

    reference = Reference(posterior)
    return judge(examine(find_draws(draws, posterior), reference), reference)


def density_of(case, model=None, posterior=None, **options):
    """The log-density check of a case's model, or of another in its place."""
    from truepost.comparisons.checks.log_density import check_density
    from truepost.models.build import prepare

    with prepare(case, model) as compiled:
        return check_density(compiled, posterior or case.exact(), **options)
