"""What `truepost list` shows."""

from typing import Any

from truepost.cases.family import families_with_data
from truepost.cases.priors.distributions import KINDS
from truepost.catalogue import ENTRIES, SUITES
from truepost.cli.outputs import print_json
from truepost.models.samplers.registry import SAMPLERS
from truepost.reports import terminal
from truepost.reports.tables import TextTable

_ROLES = {
    "mean": "mu, beta",
    "scale": "sigma, sigma2, phi, tau, rate",
    "probability": "p",
    "joint": "all parameters",
    "known": "sigma; write sigma = 7",
}


def show(json: bool) -> None:
    listing: dict[str, list[dict[str, Any]]] = {
        "cases": [{"name": e.name, "suite": e.suite, "tests": e.tests} for e in ENTRIES.values()],
        "suites": [{"name": name, "about": about} for name, about in SUITES.items()],
        "families": [
            {"name": name, "model": f.data.likelihood, "columns": f.data.columns}
            for name, f in families_with_data().items()
        ],
        "priors": [
            {
                "name": name,
                "arguments": " or ".join(", ".join(form) for form in kind.forms),
                "for": ", ".join(_ROLES[role] for role in kind.roles),
            }
            for name, kind in KINDS.items()
        ],
        "samplers": [{"name": name, "installed": s.installed, "about": s.about} for name, s in SAMPLERS.items()],
    }
    if json:
        print_json(listing)
        return
    console, words = terminal.make_console(), {True: "yes", False: "no", None: "–"}
    for title, entries in listing.items():
        headings = [title.capitalize(), *(key.capitalize() for key in list(entries[0])[1:])]
        rows = [[words.get(value, value) for value in entry.values()] for entry in entries]
        terminal.print_table(console, TextTable(headings, rows, len(headings)))
