"""Ratings: reading them, the default against its program, the zoo, and what follows a fit."""

import io

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from helpers import rated
from scipy import stats

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.inference.programs.tracing import ANY_KEY, trace_at

pytestmark = pytest.mark.usefixtures("unoptimised")

TABLE, TRUTH = rated()
# Shrout and Fleiss (1979), table 2: six targets by four judges.
JUDGES = pd.DataFrame(
    [[9, 2, 5, 8], [6, 1, 3, 2], [8, 4, 6, 8], [7, 1, 2, 6], [10, 5, 6, 9], [6, 2, 4, 7]],
    columns=[*"abcd"],
).rename_axis("item")
JUDGED = JUDGES.reset_index().melt("item", var_name="worker", value_name="rating")


def fitted(table, model=None, **reading):
    return cp.fit(cp.read_ratings(table, **reading), model)


def rmse(values, truth):
    return np.sqrt(np.mean((values - truth) ** 2))


@pytest.fixture(scope="module")
def fit():
    return fitted(TABLE)


@pytest.fixture(scope="module")
def by_criterion():
    """Fluency from 1 to 5, and accuracy on a scale twenty times as long."""
    (fluency, first), (accuracy, second) = rated(60, 5), rated(60, 5, seed=1)
    table = pd.concat({"fluency": fluency, "accuracy": accuracy.eval("rating = 20 * rating")})
    truth = pd.concat({"fluency": first, "accuracy": 20 * second}).swaplevel().sort_index()
    return table.rename_axis(["criterion", None]).reset_index(0), truth


def test_layouts_and_spellings_of_numbers_read_alike():
    clean = cp.read_ratings(JUDGED.assign(rating=JUDGED["rating"] / 2))
    text = JUDGED.assign(rating=JUDGED["rating"] / 2, note="x").rename(columns={"rating": "Score"})
    typed = cp.read_ratings(io.StringIO(text.to_csv(sep=";", decimal=",", index=False)))
    wide = cp.read_ratings((JUDGES / 2).reset_index(), wide=True)
    assert typed.label.tolist() == wide.label.tolist() == clean.label.tolist()
    assert clean.grades.tolist() == [x / 2 for x in range(1, 11)]


def test_bad_ratings_and_gold_are_named():
    with pytest.raises(cp.InputError, match=r"from 1 to 9, but .*10"):
        cp.read_ratings(JUDGED, scale=(1, 9))
    with pytest.raises(cp.InputError, match="two gold values"):
        cp.read_ratings(JUDGED, gold=pd.Series([1, 2], [0, 0]))
    with pytest.raises(cp.InputError, match="evenly spaced grades"):
        fitted(TABLE, "graded-response")


def test_criteria_in_rows_or_columns_keep_their_own_scales(by_criterion):
    table, truth = by_criterion
    wide = table.pivot(index=["item", "worker"], columns="criterion", values="rating").reset_index()
    gold = truth[:10].rename_axis(["item", "criterion"])
    long = cp.read_ratings(table, gold=gold.rename("value").reset_index())
    other = cp.read_ratings(wide, rating=["fluency", "accuracy"], gold=gold.unstack().reset_index())
    assert long.same_answers(other)
    assert long.same_answers(cp.read_ratings(table, gold=gold))
    found = cp.fit(long)
    error = (found.labels - truth.rename_axis(["item", "criterion"])).groupby("criterion").std()
    assert error["fluency"] < 0.3 and error["accuracy"] < 6
    new = found.predict(table[table["criterion"] == "fluency"][-5:])
    assert new["value"].item() == pytest.approx(found.labels.iloc[-1], abs=0.02)
    assert found.join(table)["value"].corr(table["rating"]) > 0.9
    assert cp.read_ratings(TABLE.assign(question=TABLE["item"] + "?")).n_criteria == 1
    assert cp.agreement(long).index.names == ["criterion", "coefficient"]


@pytest.mark.parametrize(
    "design",
    [{}, {"workers": 150, "per_item": 3}, {"workers": 3, "per_item": 3}, {"freedom": 3}],
    ids=str,
)
def test_the_default_beats_the_mean_and_its_intervals_cover(design):
    scores = []
    for seed in range(4):
        table, truth = rated(**design, seed=seed)
        score = cp.metrics.score(fitted(table), truth)
        scores.append(
            [score["coverage"], score["rmse"] / rmse(fitted(table, "mean").labels, truth)]
        )
    coverage, error = np.mean(scores, axis=0)
    assert 0.85 < coverage < 0.95
    assert error < 0.9


@pytest.mark.slow
def test_the_fast_engine_and_nuts_give_the_same_posterior():
    table, truth = rated(60, 8, 4)
    data = cp.read_ratings(table, gold=0.5 + 1.2 * truth[:20] + np.resize([0.3, -0.3], 20))
    fast, exact = cp.fit(data), cp.fit(data, method="nuts", draws=400, warmup=200, chains=1)
    doubt = exact.truth.doubt[20:]
    assert rmse(fast.labels[20:] / doubt, exact.labels[20:] / doubt) < 0.25
    assert (fast.truth.doubt[20:] / doubt).mean() == pytest.approx(1, abs=0.12)
    traits = ["harshness", "consistency"]
    np.testing.assert_allclose(fast.workers[traits], exact.workers[traits], atol=0.05)


def test_the_fast_engine_ends_where_its_program_is_level(fit):
    """Given the workers, each value is at the program's mode, and the truths are the same."""
    sites = {**fit.parameters, "departure": np.zeros(200)}

    def log_density(value):
        trace = trace_at(fit.program, fit.data, sites | {"value": value}, ANY_KEY)
        terms = (trace[x]["fn"].log_prob(trace[x]["value"]).sum() for x in ("value", "responses"))
        return sum(terms), trace["truth"]["value"]

    slope, truth = jax.jit(jax.grad(log_density, has_aux=True))(np.asarray(sites["value"]))
    assert np.abs(slope * fit.posterior.draws["value"].std(axis=(0, 1))).mean() < 0.06
    np.testing.assert_allclose(truth, fit.labels, atol=0.02)


def test_units_and_seeds_change_nothing(fit):
    other = cp.fit(cp.read_ratings(TABLE.eval("rating = 1e6 + 50 * rating")), seed=1)
    np.testing.assert_allclose((other.to_frame() - 1e6) / 50, fit.to_frame(), atol=1e-3)


@pytest.mark.parametrize(("offset", "stretch"), [(1, 1.5), (-20, 25)])
def test_known_values_anchor_the_scale_and_the_intervals(offset, stretch):
    truth = offset + stretch * (TRUTH + np.random.default_rng(1).normal(0, 0.4, 200))
    found = fitted(TABLE, gold=truth[:30])
    score = cp.metrics.score(found, truth)
    assert score["rmse"] < 0.55 * stretch and 0.82 < score["coverage"] < 0.98
    assert (found.to_frame()[:30].to_numpy() == truth[:30].to_numpy()[:, None]).all()
    predicted = found.predict(TABLE[-50:])
    np.testing.assert_allclose(predicted, found.to_frame()[-10:], atol=0.06 * stretch)


def test_amounts_and_slips_of_the_hand():
    table = TABLE.assign(rating=10 ** (3 + TRUTH[TABLE["item"]].to_numpy() + TABLE["rating"] / 10))
    clean = fitted(table)
    table.loc[::37, "rating"] *= 1e9
    assert "amounts" in str(clean.diagnose())
    assert rmse(np.log10(fitted(table).labels), np.log10(clean.labels)) < 0.02
    grades, _ = rated(grades=True)
    typed = grades.assign(rating=grades["rating"].mask(grades.index == 7, 55))
    assert abs(fitted(typed).labels - fitted(grades).labels).max() < 0.4


def test_values_stay_on_the_scale_and_equal_ratings_leave_doubt():
    table = fitted(TABLE.assign(rating=TABLE["rating"].clip(2, 3.5))).to_frame()
    assert (table.min(axis=None), table.max(axis=None)) == (2, 3.5)
    same = fitted(TABLE.assign(rating=4)).to_frame()
    assert np.allclose(same["value"], 4) and (same["low"] < same["high"]).all()


def test_faulty_raters_are_found_and_do_no_harm(fit):
    rng, table = np.random.default_rng(1), TABLE.set_index("worker")
    own, value = table.loc["w00"], TRUTH[:80]
    faulty = {
        "constant": 0 * value + 3,
        "random": 0 * value + rng.normal(3, 1, 80),
        "upside down": 6 - value + rng.normal(0, 0.3, 80),
        "harsh": value - 2 + rng.normal(0, 0.3, 80),
        "twin": own.set_index("item")["rating"],
    }
    rows = pd.concat(faulty, names=["worker", "item"]).rename("rating").reset_index()
    found = fitted(pd.concat([TABLE, rows]))
    verdicts = cp.audit(found)["verdict"]
    assert verdicts[list(faulty)].tolist() == ["spammer", "spammer", "adversary", "biased", "copy"]
    assert verdicts.drop([*faulty, "w00"]).isin(["sound", "unclear"]).all()
    assert found.workers.loc["harsh", "harshness"] == pytest.approx(2, abs=0.25)
    assert "always gave one rating: 'constant'" in str(found.diagnose())
    assert found.labels.corr(TRUTH) > fit.labels.corr(TRUTH) - 0.01


def test_the_baselines_match_their_closed_forms():
    mean, error = JUDGES.mean(axis=1), JUDGES.sem(axis=1)
    ends = np.transpose(stats.t.interval(0.9, 3, mean, error))
    np.testing.assert_allclose(fitted(JUDGED, "mean").to_frame(), np.c_[mean, ends])
    np.testing.assert_allclose(cp.fit(JUDGED, "median").labels, JUDGES.median(axis=1))


def test_p913_and_catd_solve_their_equations():
    table, _ = rated(80, 10, 10)
    table["rating"] += np.random.default_rng(1).normal(0, 0.5, 800)  # or it follows one worker
    matrix = table.pivot(index="item", columns="worker", values="rating")
    miss = matrix.sub(fitted(table, "p913").labels, axis=0)
    assert abs(miss.mean().sum()) < 1e-6
    assert abs(((miss - miss.mean()) / miss.var(ddof=0)).sum(axis=1)).max() < 1e-3
    found = fitted(TABLE, "catd").labels
    miss = TABLE.pivot(index="item", columns="worker", values="rating").sub(found, axis=0)
    weight = stats.chi2.ppf(0.025, miss.count()) / (miss**2).sum()
    assert abs((miss * weight).sum(axis=1) / (miss.notna() @ weight)).max() < 1e-4


@pytest.mark.slow
def test_many_facet_rasch_recovers_its_facets():
    rng = np.random.default_rng(0)
    ability, severity, difficulty = rng.normal(size=60), np.linspace(-1, 1, 4), np.array([-1, 0, 1])
    item, worker, criterion = np.indices((60, 4, 3)).reshape(3, -1)
    logit = (ability[item] - severity[worker] - difficulty[criterion])[:, None] - [-1.5, 0, 1.5]
    grade = (np.pad(logit.cumsum(axis=1), ((0, 0), (1, 0))) + rng.gumbel(size=(720, 4))).argmax(1)
    table = pd.DataFrame({"item": item, "worker": worker, "criterion": criterion, "rating": grade})
    found = fitted(table, "many-facet-rasch")
    for name, true in {"severity": severity, "difficulty": difficulty}.items():
        np.testing.assert_allclose(np.diff(found.parameters[name]), np.diff(true), atol=0.35)
    assert found.labels.unstack().corr("spearman").min(axis=None) > 0.99


@pytest.mark.slow
def test_a_program_of_ones_own_predicts_its_closed_form():
    def equal_workers(data):
        with numpyro.plate("item", data.n_items):
            value = numpyro.sample("value", dist.Normal(0, 1))
        cp.observe_ratings(data, value, noise=0.5)

    found = cp.fit(cp.read_ratings(TABLE[:500]), equal_workers, method="lbfgs")
    centre, spread = TABLE["rating"][:500].mean(), TABLE["rating"][:500].std(ddof=0)
    exact = centre + (TABLE.groupby("item")["rating"].mean() - centre) * 20 / 21
    np.testing.assert_allclose(found.labels, exact[:100], atol=0.01)
    new = found.predict(TABLE[500:550])
    np.testing.assert_allclose(new["value"], exact[100:110], atol=0.08)
    assert (new["high"] - new["low"]).mean() == pytest.approx(3.29 * spread / 21**0.5, rel=0.08)


def test_intraclass_correlations_match_the_published_table():
    table = cp.agreement(cp.read_ratings(JUDGED), coverage=0.95)
    np.testing.assert_allclose(table["value"][:6], [0.17, 0.29, 0.71, 0.44, 0.62, 0.91], atol=0.005)
    ends = [[-0.133, 0.723], [0.019, 0.761], [0.342, 0.946]]
    np.testing.assert_allclose(table[["low", "high"]][:3], ends, atol=0.001)
    alpha = cp.metrics.krippendorff_alpha(cp.read(JUDGED), "interval")
    assert table.loc["krippendorff", "value"] == pytest.approx(alpha)


def test_intraclass_intervals_cover_when_few_rate_each_item():
    rng, hits = np.random.default_rng(0), []
    for _ in range(100):
        item, worker = np.arange(80).repeat(3), rng.random((80, 15)).argsort()[:, :3].ravel()
        rating = rng.normal(size=80)[item] + rng.normal(size=15)[worker] + rng.normal(size=240)
        data = cp.read_ratings(pd.DataFrame({"item": item, "worker": worker, "rating": rating}))
        table, true = cp.agreement(data).loc[["icc2", "icc3"]], [1 / 3, 1 / 2]
        hits.append((table["low"] < true) & (true < table["high"]))
    assert ((np.mean(hits, axis=0) > 0.82) & (np.mean(hits, axis=0) < 0.97)).all()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_arviz_and_compare_prefer_workers_who_differ():
    data = cp.read_ratings(rated(80, 8, grades=True)[0])
    alike = cp.fit(data, cp.models.Congeneric(bias=0.0, scale=0.8, noise=0.6), max_iter=500)
    table = cp.compare({"alike": alike, "default": (found := cp.fit(data))})
    assert table.index[0] == "default"
    tree = found.to_arviz()
    assert tree.posterior["truth"].dims == ("chain", "draw", "item")
    assert az.loo(tree).elpd == pytest.approx(table["elpd"].iloc[0], rel=0.08)


def test_the_command_the_report_and_the_plots(fit, tmp_path):
    source, out, page = (str(tmp_path / x) for x in ("ratings.csv", "out.csv", "page.html"))
    TABLE.replace({"w00": "<b>w"}).to_csv(source, index=False)
    assert not main(["fit", source, "--ratings", "--out", out])
    np.testing.assert_allclose(pd.read_csv(out, index_col="item"), fit.to_frame(), atol=1e-3)
    assert not main(["report", source, "--rating", "rating", "--out", page])
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;w" in text and fit.labels.idxmax() in text and "the crowd's view" in text
    points = cp.plots.workers(fit).lines[0].get_xydata()
    np.testing.assert_allclose(points, fit.workers[["harshness", "consistency"]])
    np.testing.assert_allclose(
        cp.plots.uncertainty(fit)[0].lines[0].get_xdata(), sorted(fit.labels)
    )


def test_public_sets_load_from_their_own_layouts(monkeypatch, tmp_path):
    monkeypatch.setenv("CROWDPPL_DATA", str(tmp_path))
    headings = "!amt_annotation_ids\t!amt_worker_ids\torig_id\tresponse\tgold\n"
    files = {"movie_reviews/answers.txt": "0.5 999999999\n0.1 0.2\n"}
    files["movie_reviews/labels_train_amt.txt"] = "0.6\n0.3\n"
    for name in ("anger", "disgust", "fear", "joy", "sadness", "surprise"):
        files[f"emotion/{name}.tsv"] = (
            f"{headings}1\tA\t7\t20\t{len(name)}\n2\tB\t7\t0\t{len(name)}\n"
        )
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    data, truth = cp.datasets.load("movie_reviews")
    assert (data.label.tolist(), truth.tolist()) == ([0.5, 0.1, 0.2], [0.6, 0.3])
    data, truth = cp.datasets.load("emotion")
    assert (data.n_criteria, truth[7, "joy"]) == (6, 3) and data.items.equals(truth.index)
    assert "valence" in cp.datasets.names("rating")
