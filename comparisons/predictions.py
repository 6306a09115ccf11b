"""PyMC's own predictive draws, to show beside the exact predictive distributions."""

from truepost.analytic.posterior import Posterior
from truepost.cases.arrays import Array
from truepost.comparisons.cell import quietly
from truepost.comparisons.portray import POSTERIOR_PREDICTIVE, PRIOR_PREDICTIVE
from truepost.comparisons.settings import Cell
from truepost.comparisons.verdict import Judgement

PRIOR_DRAWS = 2000
POSTERIOR_DRAWS = 10_000


def predict(cell: Cell, posterior: Posterior, judgement: Judgement) -> dict[str, Array]:
    """Nothing for a model from outside, which does not say what a new observation is."""
    draws = judgement.draws
    if cell.own_model is not None or hasattr(cell.case.data, "model") or draws is None or judgement.tests is None:
        return {}
    from truepost.models.build import prepare

    prepared, predictions = prepare(cell.case), {}
    with quietly():
        if posterior.log_evidence is not None:
            predictions[PRIOR_PREDICTIVE] = prepared.predict_from_prior(PRIOR_DRAWS, cell.seed)
        if judgement.record.p_value is not None and draws.columns.keys() >= set(posterior.labels):
            step = draws.size // POSTERIOR_DRAWS + 1
            point = posterior.by_name({label: values.ravel()[::step] for label, values in draws.columns.items()})
            predictions[POSTERIOR_PREDICTIVE] = prepared.predict(point, cell.seed)
    return predictions
