import json
from copy import deepcopy
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from every_estimator import fitted, patients
from sklearn import config_context

from nanlearn import AutoRegressor, InputError, make_report
from nanlearn.diagnostics import strategies
from nanlearn.diagnostics.pages.charts import Axis, change_axis, decision_axes, polyline
from nanlearn.diagnostics.report.conclusions import conclusions

pytestmark = pytest.mark.filterwarnings("ignore::nanlearn.DataNotice")

COLUMN, TARGET, LABEL = '"><script>alert(1)</script>', "$\\frac{</title><img src=x>$", "{{ 7*7 }}<embed>&amp;"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


def quick_report(X, y, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(strategies, "find_spec", lambda _: None)
        return make_report(X, y, cv=2, **options)


@pytest.fixture(scope="module")
def report():
    X, y = patients(400)
    X = pl.from_pandas(X).rename({"sbp": COLUMN})
    labels = pl.Series(TARGET, np.array([LABEL, "b", "c"])[np.digitize(y, [0.5, 2])])
    return quick_report(X, labels, together={"<video>": ["age", "dose"]}, max_rows=240)


def test_names_and_labels_stay_text_and_the_page_fetches_nothing(report):
    html = report.to_html()
    page = Page(html)
    assert not page.tags & {"script", "img", "embed", "video", "link", "iframe"}
    assert all(text in page.text for text in (COLUMN, TARGET, "<video>"))
    anchors = {f"#{value}" for name, value in page.attributes if name == "id"}
    assert {value for name, value in page.attributes if name in ("href", "src")} <= anchors
    assert "url(" not in html
    assert "@import" not in html
    assert dict(Page(report._repr_html_()).attributes)["srcdoc"] == html


def test_a_class_label_stays_text(report):
    changed = deepcopy(report)
    changed.content["columns"][1]["class"] = LABEL
    page = Page(changed.to_html())
    assert LABEL in page.text
    assert "embed" not in page.tags


def test_the_page_leads_with_its_conclusions_and_states_its_sample(report):
    text = " ".join(Page(report.to_html()).text.split())
    assert "a random 240 of the 400 rows" in text
    assert text.index("Brier score") < text.index("Conclusions") < text.index("Which columns matter")
    for line in report.content["conclusions"]:
        assert text.index(line["headline"]) < text.index("Where the gaps are")
        assert line["detail"] in repr(report)


def test_files_and_dataframes_hold_the_same_content(report, tmp_path):
    report.save(tmp_path / "r.json")
    report.save(tmp_path / "r.html")
    assert json.loads((tmp_path / "r.json").read_bytes()) == report.content
    assert (tmp_path / "r.html").read_bytes().decode() == report.to_html()
    for name in report.tables:
        assert report.table(name).to_dicts() == report.content[name]
    with pytest.raises(InputError, match="'outages'"):
        report.table("outage")


def test_a_dated_table_is_also_scored_on_its_latest_rows():
    rng = np.random.default_rng(0)
    day, x = rng.permutation(300), rng.normal(size=300)
    X = pl.DataFrame({"seen": (19_000 + day).astype("datetime64[D]"), "x": x})
    dated = quick_report(X, x + 5 * (day >= 240) + 0.1 * rng.normal(size=300))
    assert "the RMSE is different. The intervals fall short on them. On 60 of the latest rows" in repr(dated)
    assert all(line["later_loss"] > 15 > line["loss"] for line in dated.content["comparison"])
    assert "on later rows" in dated.to_html()


def test_a_complete_table_of_noise_claims_nothing():
    rng = np.random.default_rng(0)
    noise = quick_report(rng.normal(size=(80, 2)), rng.normal(size=80))
    assert "does not clearly predict" in repr(noise)
    assert "There are no gaps to fill" in repr(noise)
    assert "Where the gaps are" not in noise.to_html()


def test_the_gaps_are_the_tables_own_whatever_training_pools_or_fills():
    rng = np.random.default_rng(0)
    town = np.where(np.arange(240) < 40, np.char.add("t", (np.arange(240) // 2).astype(str)), "city")
    town[200:] = "port"
    X = pl.DataFrame({"town": town, "x": np.where(np.arange(240) % 4, rng.normal(size=240), np.nan)})
    X = X.with_columns(ward=pl.Series([None, None] + ["a", "b"] * 119))
    content = quick_report(X, rng.normal(size=240), detect=()).content
    assert [240 * line["missing"] for line in content["columns"]] == pytest.approx([60, 2, 0])
    assert content["gaps"]["complete_rows"] == 179
    assert {line["group"]: line["rows"] for line in content["scores"]}["0 gaps"] == 179


def test_a_wide_table_scores_outages_of_the_columns_that_auto_relies_on(monkeypatch):
    monkeypatch.setattr("nanlearn.diagnostics.report.content.MOST_OUTAGES", 2)
    X = np.random.default_rng(0).normal(size=(400, 5))
    wide = quick_report(X, X[:, 3] ** 2 + X[:, 1])
    assert {line["unavailable"] for line in wide.content["outages"]} == {"nothing", "x1", "x3"}
    assert [line["column"] for line in wide.content["importance"]] == ["x3", "x1", "3 other columns"]
    assert "Only the 2 columns" in wide.to_html()


@pytest.mark.parametrize(
    ("section", "change", "expected"),
    [
        ("comparison", {"verdict": "better"}, "Auto is beaten here by"),
        ("comparison", {"verdict": "worse"}, "Auto beats all"),
        ("comparison", {"verdict": "too close to call"}, "none is clearly better, and 7 are too close"),
        ("outages", {"difference": 0.01, "margin": 0.02}, "No outage tried would clearly hurt"),
        ("outages", {"loss": 1.0, "difference": 0.1, "margin": 0.02}, "would hurt most"),
        ("outages", {"loss": 1.0, "difference": 0.01, "margin": 0.001}, "would hurt much"),
        ("columns", {"hides": "low"}, "if each was normal before its gaps"),
        ("columns", {"hides": "unclear"}, "could explain them"),
        ("columns", {"hides": None}, "was not tested"),
    ],
)
def test_the_words_follow_the_figures(report, section, change, expected):
    content = report.content | {section: [line | change for line in report.content[section]]}
    assert expected in " ".join(f"{line['headline']} {line['detail']}" for line in conclusions(content))


def test_axes_have_round_ticks_and_let_an_outlier_run_off():
    axis = Axis.around([-0.03, 0.17])
    assert axis.ticks == pytest.approx([-0.05, 0, 0.05, 0.1, 0.15, 0.2])
    assert [axis.at(value) for value in (-1, 0, 0.2)] == [0, 20, 100]
    lines = [{"loss": 1 + rise, "difference": rise, "margin": 0.01} for rise in (0, 0.02, 0.04, 0.8)]
    assert change_axis(lines).holds(0.81)
    assert change_axis(lines, outliers=False).ticks[-1] < 0.1


def test_a_decision_curve_shows_harm_and_is_not_drawn_along_its_bottom_edge():
    points = [{"threshold": k / 4, "model": benefit} for k, benefit in enumerate([0.1, -0.04, -3, 0])]
    x, y = decision_axes({"observed": 0.1, "decision": points})
    heights = [float(pair.split(",")[1]) for pair in polyline(x, y, points, "threshold", "model").split()]
    assert heights[2] < 0 < heights[1] < heights[3]


def test_a_fitted_model_shows_its_trials_in_a_notebook():
    model = fitted("AutoRegressor")
    text = Page(model._repr_mimebundle_()["text/html"]).text
    assert all(trial.name in text and f"{trial.loss:#.4g}" in text for trial in model.trials_)
    assert f"{max(trial.weight for trial in model.trials_):.0%}" in text
    assert "Fills gaps" in fitted("GaussianImputer")._repr_html_()
    assert "the blend" not in AutoRegressor()._repr_html_()
    with config_context(display="text"):
        assert model._repr_mimebundle_() == {"text/plain": repr(model)}


def test_the_notebook_view_escapes_names():
    X, y = patients(60)
    page = Page(AutoRegressor(cv=2).fit(X, pl.Series(TARGET, y))._repr_html_())
    assert TARGET in page.text
    assert "img" not in page.tags
