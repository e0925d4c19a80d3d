"""The replication report, and its evaluation of the paper's claims."""

import re
import tomllib

import pandas as pd
import pytest
from conftest import ROOT
from synthetic_results import write_results

from densel.study.outputs.claims import evaluate_claim
from densel.study.outputs.replication import write_replication
from densel.study.outputs.standings import describe_wsvm_bias
from densel.study.protocol.catalog import CATALOG

pytestmark = pytest.mark.filterwarnings("error")

PAPER_DIRECTORY = ROOT / "data"


def render_page(directory):
    """Return the replication report for the results in `directory`, with whitespace collapsed."""
    write_replication(directory, directory / "page.md", PAPER_DIRECTORY)
    return " ".join((directory / "page.md").read_text(encoding="utf-8").split())


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    directory = tmp_path_factory.mktemp("results")
    return render_page(write_results(directory, [*CATALOG, "my own"], repeats=2, noise=0.001))


def test_complete_run_evaluates_all_claims_and_excludes_custom_datasets(page):
    assert "not run" not in page
    assert "Based on 40 datasets, 2 repeats" in page
    assert "(#significance-decisions) | 84 |" in page


def test_mean_verdict_depends_on_difference_from_paper(page):
    rows = [row.split(" | ") for row in page.split("| | Small datasets | ")[1:]]
    verdicts = {(row[0], row[1]): row[5].split()[0] for row in rows}
    assert verdicts["DROP3", "ACC"] == "differs"
    assert verdicts["DROP3", "RR"] == "agrees"


def test_each_p_value_triangle_is_matched_to_its_index(page):
    assert "| ACC | WSVM, ENN | **0.022** |" in page
    assert "| RR | DROP3, ICF | 0.086 |" in page
    assert "| E | F65, WSVM | 0.057 |" in page
    assert "| HDC | CNN, ICF | **0.012** |" in page


def test_unsigned_svm_exponents_report_best_and_worst_grid_point(page):
    assert "| Banana | 3, -1 | 3, -5 | 0.900 | 0.004 | 0.066 | agrees |" in page


def test_verdict_against_random_matches_scores(page, tmp_path):
    assert "F65 against Random: **better**" in page
    write_results(tmp_path, list(CATALOG)[:10], methods=["F65", "Random"])
    scores = pd.read_parquet(tmp_path / "scores.parquet")
    scores["method"] = scores["method"].map({"F65": "Random", "Random": "F65"})
    scores.to_parquet(tmp_path / "scores.parquet")
    assert "F65 against Random: **worse**" in render_page(tmp_path)


def test_ranking_paragraphs_match_scores(page):
    assert "above that of 6 of the paper's 6 rivals, whose best is WkNN's" in page
    assert re.search(r"- Representative ranks 1 of 26 in ACC \(\+3\.[45] points", page)
    assert "Its gain in ACC is above that of LSSm, LSBo, LDIS, FCNN, RMHC, CHC." in page


def test_wsvm_bias_is_svm_accuracy_gap_minus_its_gap_on_random_subsets(tmp_path):
    accuracies = {"WSVM": (0.8, 0.1, 0.6), "Random": (0.75, 0.9, 0.7)}
    rows = [
        {"dataset": name, "method": method, "cell": "ours", "classifier": classifier, "acc": acc}
        for name in ("a", "b")
        for method, values in accuracies.items()
        for classifier, acc in zip(("own SVM", "SVM", "NB"), values, strict=True)
    ]
    pd.DataFrame(rows).to_parquet(tmp_path / "wsvm.parquet")
    assert "**15.0 points** (15.0 to 15.0), and positive on 2 of 2" in describe_wsvm_bias(tmp_path)


@pytest.mark.parametrize(("name", "method"), [("iris", "CNN"), ("iris", "Full"), ("magic", "F50")])
def test_partial_run_reports_items_not_run(tmp_path, name, method):
    assert "not run: 84" in render_page(write_results(tmp_path, [name], methods=[method]))


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        ({"order": ["high", "low"]}, "holds"),
        ({"order": ["low", "high"]}, "fails"),
        ({"order": ["high", "noisy", "low"]}, "holds, within noise"),
        ({"order": ["noisy", "high", "low"]}, "fails, within noise"),
        ({"order": ["low", "high noisy"]}, "fails"),
        ({"order": ["low", "high"], "between": [-1.5, 1.5]}, "holds"),
        ({"order": ["high", "low"], "between": [-0.5, 0.5]}, "fails"),
        ({"each": "high low", "between": [0.5, float("inf")]}, "fails"),
        ({"order": ["high", "absent"]}, "not run"),
        ({"differ": ["high", "low"]}, "holds"),
        ({"differ": ["high", "low noisy"]}, "fails"),
        ({"alike": ["high", "low noisy"]}, "fails"),
        ({"alike": ["high", "noisy"]}, "holds"),
    ],
)
def test_claim_gets_verdict_of_least_favourable_comparison(claim, verdict):
    values = pd.DataFrame({"high": [1, 1.1, 1], "noisy": [-1, 0.5, 2], "low": [0, 0, 0.1]})
    p_values = pd.DataFrame([[1, 0.5, 0.01]], ["high"], values.columns)
    assert (
        evaluate_claim(claim | {"of": ["acc"]}, {"acc": values}, {"acc": p_values}).verdict
        == verdict
    )


def test_claim_fails_if_control_has_same_effect():
    gaps = pd.DataFrame({"Full": [0.07, 0.08], "WSVM": [0.06, 0.07], "WkNN": [0.12, 0.13]})
    counts = pd.DataFrame({"kNN": [9, 9], "NB": [5, 5]})
    quantities = {"gap": gaps, "count for WkNN": counts, "count for Random": 2 * counts}
    claim = {"of": ["gap"], "control": "Full"}
    assert evaluate_claim(claim | {"each": "WkNN"}, quantities, {}).verdict == "holds"
    for failing_claim in (
        claim | {"each": "WSVM"},
        {"of": ["count for WkNN"], "order": ["kNN", "NB"], "control": "Random"},
    ):
        finding = evaluate_claim(failing_claim, quantities, {})
        assert (finding.verdict, finding.fails_by_control) == ("fails", True)
        assert finding.evidence.endswith("Without that control, the claim holds")
    assert (
        evaluate_claim(claim | {"each": "WkNN", "control": "absent"}, quantities, {}).verdict
        == "not run"
    )


def test_reported_tables_match_paper_text(shared_directory):
    text = " ".join(
        (shared_directory / "papers/tovias-alanis-2022.txt").read_text(encoding="utf-8").split()
    )
    reported = tomllib.loads((PAPER_DIRECTORY / "reported.toml").read_text(encoding="utf-8"))
    for row in reported["table2"][1:] + reported["table3"]:
        assert " ".join(f"{p:.3f}" for p in row).replace("nan", "-") in text
    for name, (c, gamma) in reported["table4"].items():
        assert f"{CATALOG[name].id} {CATALOG[name].title} {c} {gamma} " in text
