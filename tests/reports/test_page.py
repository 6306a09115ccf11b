import shutil
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest
from support import tapwater_draws

import truepost as tp
from truepost.reports import ci
from truepost.reports.figures import catalogue as figures
from truepost.reports.run import Run
from truepost.saving import save_results

HOSTILE = '<script>alert(1)</script> $\\frac{$ [bold]|{{ 7*7 }} "\x07'


@pytest.fixture(scope="module")
def results():
    groups = tp.TwoGroups([1, 2, 4, 3, 5.5], [3, 5, 4, 8, 6], [HOSTILE, "b/c"])
    named = tp.Case(groups, "NormalGamma(m0=3, n0=1, s2_0=2, v0=4)", name=HOSTILE)
    wrong = {name: 1.2 * x for name, x in tp.exact(named).sample((2, 500), seed=1).items()}
    return [tp.check(tapwater_draws(1), "tapwater"), tp.check(wrong, named)]


@pytest.fixture(scope="module")
def run(results):
    return Run(verdict=tp.Verdict.FAIL, results=[result.record for result in results], command="truepost <b>")


@pytest.fixture(scope="module")
def report(run, results, tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    save_results(run, results, folder)
    return folder / "report.html"


@pytest.mark.parametrize("width", [1200, 375])
def test_the_page_works_offline_in_a_real_browser(report, width):
    browser_path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if browser_path is None:
        pytest.skip("there is no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        page = playwright.chromium.launch(executable_path=browser_path, args=quiet).new_page(
            viewport={"width": width, "height": 800}
        )
        events, requests = [], []
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda message: events.append(message))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(report.as_uri())
        assert events == []
        assert [url for url in requests if not url.startswith("data:")] == [report.as_uri()]
        assert page.locator("script, b").count() == 0
        assert "fail" in page.locator("h1").inner_text()
        assert page.locator("header tbody tr").first.inner_text().startswith("<script>alert(1)</script>")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt.length > 10)")
        assert page.evaluate("[...document.links].every(link => document.querySelector(link.hash))")
        assert page.locator("figure").count() == page.locator("figcaption").count() > 15


def test_arviz_drew_every_figure_and_shows_no_p_value(report, results):
    assert "could not draw" not in report.read_text(encoding="utf-8")
    assert not any(axes.texts for axes in results[0].figure("rank").axes)


def test_the_page_does_not_grow_with_the_draws(tmp_path):
    sizes = [tp.check(tapwater_draws(1, 4, n), "tapwater").save(tmp_path).stat().st_size for n in (2000, 50_000)]
    assert sizes[1] < 1.2 * sizes[0] < 1.5e6


def test_a_large_run_keeps_every_figure_only_for_what_did_not_pass(results, tmp_path):
    many = [results[0]] * 4 + [results[1]]
    save_results(Run(verdict=tp.Verdict.FAIL, results=[result.record for result in many]), many, tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert (page.count("<h4>Trace</h4>"), page.count("<h4>Exact density and draws</h4>")) == (1, 5)


def test_figures_are_one_call_and_can_be_saved(results, tmp_path):
    results[1].figure("joint", save=tmp_path / "joint.svg")
    results[1].figure("trace", save=tmp_path / "trace.png")
    assert ElementTree.parse(tmp_path / "joint.svg").getroot().tag.endswith("svg")
    assert (tmp_path / "trace.png").read_bytes().startswith(b"\x89PNG")
    for name, words in (("energy", "nothing to show"), ("trase", "Did you mean 'trace'")):
        with pytest.raises(tp.InputError, match=words):
            results[0].figure(name)


def test_a_plot_that_arviz_can_t_draw_does_not_cost_the_verdict(results, monkeypatch):
    monkeypatch.setattr("arviz.plot_trace", None)
    pictures = {picture.name: picture for picture in figures.render(results[0].plot_data, results[0].draws)}
    assert "could not draw" in pictures["trace"].caption
    assert pictures["rank"].tiles


def test_results_convert_and_display(results):
    frame = results[0].to_pandas()
    assert frame.loc[("mu", "mean"), "exact"] == pytest.approx(45.842830188679244)
    assert results[0].to_xarray()["sampled"].sel(parameter="sigma", statistic="sd") == pytest.approx(
        np.std(tapwater_draws(1)["sigma"])
    )
    assert "&lt;script&gt;" in results[1]._repr_html_()
    assert "[bold]" in repr(results[1])


def test_junit_and_markdown_keep_names_as_text(run):
    unsure = replace(run.results[0], verdict=tp.Verdict.INCONCLUSIVE)
    root = ElementTree.fromstring(ci.junit_xml(replace(run, results=[*run.results, unsure])))
    assert (root.get("tests"), root.get("failures")) == ("3", "2")
    assert root.findall(".//testcase")[1].get("classname") == HOSTILE.replace("\x07", " ")
    summary = ci.markdown(run).decode()
    assert "<script>" not in summary
    rows = [line.replace("\\|", "") for line in summary.splitlines() if line.startswith("|")]
    assert {row.count("|") for row in rows} == {7}


def test_a_run_of_several_samplers_shows_error_against_cost(tmp_path):
    def timed(name, gradients):
        result = tp.check(tp.exact("binomial").sample((4, 500), seed=1), "binomial", gradients=gradients)
        result.record = replace(result.record, sampler=name, sampling_seconds=2.0)
        return result

    results = [timed("with", 4), timed("without", None)]
    run = Run(verdict=results[0].verdict, results=[own.record for own in results])
    saved = tp.Results(run, results).saved(tmp_path)
    page, rate = (tmp_path / "report.html").read_text(encoding="utf-8"), results[0].efficiency.real_ess / 8000
    assert all(f"Error against {unit}: binomial" in page for unit in ("gradients", "seconds"))
    assert all(f"{rate:.2g}" in text and "Gradients to low error" in text for text in (page, repr(saved)))
