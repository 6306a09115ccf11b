import logging
import pickle
import threading

import pytest
from scipy import stats
from support import tapwater_draws

import truepost as tp


def with_prior(exact):
    kind = tp.register_distribution("Mine", exact=exact, pymc=print)
    return tp.exact(tp.Case([1, 2, 4], {"mu": tp.Flat, "sigma": kind(2)}))


@pytest.mark.parametrize(
    "call",
    [
        lambda: tp.validate("tapwater", sampler=["nutpie"]),
        lambda: tp.validate("tapwater", drawz=10),
        lambda: tp.validate("tapwater", seed=-1),
        lambda: tp.check(tapwater_draws(1), "tapwater", names=["mu"]),
        lambda: tp.grid("heights", mu=3),
        lambda: tp.run(3),
        lambda: tp.exact(3),
        lambda: tp.read_draws(["absent.csv"]),
        lambda: with_prior(lambda a: stats.weibull_min),
        lambda: with_prior(lambda a: stats.weibull_min(a, rate=1)),
    ],
)
def test_bad_input_raises_one_family_of_value_errors(call):
    with pytest.raises(tp.InputError) as refusal:
        call()
    assert isinstance(refusal.value, ValueError)


def test_every_public_name_loads():
    assert all(getattr(tp, name) is not None for name in tp.__all__)


def test_the_caller_s_logging_level_is_restored():
    tp.register_sampler("exact", lambda model, **settings: tapwater_draws(1))
    logging.disable(logging.INFO)
    try:
        tp.validate("tapwater", "exact", draws=1000)
        assert logging.root.manager.disable == logging.INFO
    finally:
        logging.disable(logging.NOTSET)


def test_results_pickle_without_what_made_them(tmp_path):
    tp.register_sampler("exact", lambda model, lock=threading.Lock(), **settings: tapwater_draws(1))  # noqa: B008
    result = tp.validate("tapwater", "exact", draws=1000)
    copy = pickle.loads(pickle.dumps(result))
    assert (copy.record, copy.figure("ecdf").axes[0].get_title()) == (result.record, "mu")
    assert (copy.draws.posterior["mu"] == tapwater_draws(1)["mu"]).all()
    loaded = pickle.loads(pickle.dumps(tp.load_run(copy.save(tmp_path).parent)))
    assert (loaded.verdict, loaded[0].plot_data) == (result.verdict, result.plot_data)
