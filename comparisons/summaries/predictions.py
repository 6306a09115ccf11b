"""PyMC's own predictive draws, to show beside the exact predictive distributions."""

from truepost.analytic.posterior import Posterior
from truepost.cases.validation import Array
from truepost.comparisons.running.sampling import quietly
from truepost.comparisons.running.task import Task
from truepost.comparisons.summaries.curves import POSTERIOR_PREDICTIVE, PRIOR_PREDICTIVE
from truepost.comparisons.verdict import Judgement

PRIOR_DRAWS = 2000
POSTERIOR_DRAWS = 10_000


def predict(task: Task, posterior: Posterior, judgement: Judgement) -> dict[str, Array]:
    """Nothing for a model from outside, which does not say what a new observation is."""
    draws = judgement.draws
    if task.own_model is not None or hasattr(task.case.data, "model") or draws is None or judgement.tests is None:
        return {}
    from truepost.models.build import prepare

    compiled, predictions = prepare(task.case), {}
    with quietly():
        if posterior.log_evidence is not None:
            predictions[PRIOR_PREDICTIVE] = compiled.predict_from_prior(PRIOR_DRAWS, task.seed)
        if judgement.record.p_value is not None and draws.columns.keys() >= set(posterior.labels):
            step = draws.size // POSTERIOR_DRAWS + 1
            point = posterior.by_name({label: values.ravel()[::step] for label, values in draws.columns.items()})
            predictions[POSTERIOR_PREDICTIVE] = compiled.predict(point, task.seed)
    return predictions
