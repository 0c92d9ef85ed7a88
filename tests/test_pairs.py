"""Models of comparisons against independent truth, and what is made of their fits."""

import itertools

import arviz as az
import jax
import numpy as np
import numpyro
import numpyro.distributions as dist
import pandas as pd
import pytest
from designs.comparisons import crowd
from helpers import duels
from numpyro.infer.util import log_density
from scipy import sparse
from scipy.special import expit, logsumexp, softmax
from sklearn.linear_model import LogisticRegression

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.inference import newton
from crowdppl.numerics import gaussian

pytestmark = pytest.mark.usefixtures("unoptimised")

GAINS, LEANS = [1.3, 1.3, 1.3, 1.3, 1.3, 1.3, 0, -1], [0, 0, 0, 0, 0, 2, 0, 0]
TABLE, TRUTH = duels(items=10, votes=2400, workers=8, ties=True, gain=GAINS, lean=LEANS)


@pytest.fixture(scope="module")
def fit():
    return cp.fit(TABLE)


def everything():
    """Data that call for each term of the default."""
    table, rng = duels(items=6, votes=500, ties=True, lean=0.3)[0], np.random.default_rng(1)
    columns = {"prompt": rng.integers(8, size=500), "gap": rng.normal(size=500)}
    columns |= {f"{x}_size": table[x].str[1:].astype(float) for x in ("left", "right")}
    gold = {"m00": 1, "m01": 1, "m02": 0}
    return cp.read_comparisons(table.assign(**columns), covariates=["gap", "size"], gold=gold)


@pytest.mark.parametrize("model", [cp.models.CalibratedComparisons(), cp.models.Davidson()])
def test_newton_climbs_the_programs_log_density(model):
    votes = model.votes(data := model.prepared(everything()))
    problem, rng, gaps = newton.Problem(votes), np.random.default_rng(0), []
    density = jax.jit(lambda values: log_density(model, (data,), {}, values)[0])
    for _ in range(3):
        state = problem.start()._replace(mean=rng.normal(0, 0.3, len(problem.site)))
        values = {x.learned: x.variance for x in votes.effects.values() if x.learned}
        for at, (name, x) in enumerate(votes.effects.items()):
            values[name] = state.mean[problem.site == at].reshape(x.shape) + (x.role == "gain")
        ours = problem.log_joint(state, problem.moments(state))
        gaps.append(density(values) - ours)
    assert np.ptp(gaps) < 0.01  # the variances' own priors are a constant

    step = rng.normal(0, 1e-6, len(state.mean))
    moved = state._replace(mean=state.mean + step)
    rise = problem.log_joint(moved, problem.moments(moved)) - ours
    assert problem.quadratic(state, problem.moments(state))[0] @ step == pytest.approx(rise, 1e-3)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::crowdppl.ConvergenceWarning")
def test_newton_agrees_with_nuts():
    data = everything().hold_out(gold=True)
    fast = cp.fit(data).to_frame()
    exact = cp.fit(
        data, method="nuts", chains=1, warmup=200, draws=500, max_tree_depth=6
    ).to_frame()
    width = exact["high"] - exact["low"]
    assert (abs(fast["score"] - exact["score"]) < width / 6).all()
    assert ((fast["high"] - fast["low"]) / width).mean() == pytest.approx(1, abs=0.15)


def test_bradley_terry_is_a_logistic_regression():
    table, _ = duels(items=6, votes=3000)
    found = cp.fit(table, cp.models.BradleyTerry(score_variance=1.0)).to_frame()
    design = pd.get_dummies(table["left"], dtype=float) - pd.get_dummies(
        table["right"], dtype=float
    )
    peer = LogisticRegression(fit_intercept=False).fit(design, table["winner"] == table["left"])
    np.testing.assert_allclose(found["score"], peer.coef_[0], atol=0.01)
    weight, centring = peer.predict_proba(design).prod(axis=1), np.eye(6) - 1 / 6
    covariance = np.linalg.inv((design.T * weight).to_numpy() @ design.to_numpy() + np.eye(6))
    spread = np.sqrt(np.diag(centring @ covariance @ centring))
    np.testing.assert_allclose(found["high"] - found["low"], 3.29 * spread, rtol=0.1)


def test_sparse_draws_have_the_inverse_as_covariance(monkeypatch):
    monkeypatch.setattr(gaussian, "LARGEST_DENSE", 0)
    rng = np.random.default_rng(0)
    root, ridge = rng.normal(size=(4, 5)), np.full(5, 0.3)
    draws = gaussian.Precision(sparse.csr_array(root), ridge).draws(20_000, rng)
    np.testing.assert_allclose(
        np.cov(draws.T), np.linalg.inv(root.T @ root + np.diag(ridge)), atol=0.08
    )


@pytest.mark.slow
def test_plackett_luce_gives_each_kind_of_list_its_own_chance():
    score = np.array([0.9, -0.4, 0.2, -1.1])

    def chance(table):
        model = cp.models.PlackettLuce()
        data = model.prepared(cp.read_comparisons(pd.DataFrame(table)))
        _, trace = log_density(model, (data,), {}, {"truth": score, "score_variance": 1.0})
        pairs = trace["responses"]
        return np.exp(
            pairs["fn"].log_prob(data.label) @ data.weight + trace["rankings"]["fn"].log_factor
        )

    def of_order(order):
        return np.prod([softmax(score[list(order[at:])])[0] for at in range(4)])

    top = sum(of_order(x) for x in itertools.permutations(range(4)) if x[:2] == (2, 0))
    ends = softmax(score)[1] * softmax(-score[[0, 2, 3]])[1]
    assert chance({"ranking": ["c>a>d>b"]}) == pytest.approx(of_order([2, 0, 3, 1]), 1e-4)
    assert chance({"ranking": ["c>a"], "shown": "a,b,c,d"}) == pytest.approx(top, 1e-4)
    assert chance({"best": ["b"], "worst": "c", "shown": "a,b,c,d"}) == pytest.approx(ends, 1e-4)


@pytest.mark.parametrize("design", [{"spread": 0.4, "ties": True}, {"prompts": 25}])
def test_intervals_cover(design):
    rng, held = np.random.default_rng(0), []
    for _ in range(20):
        table, true = crowd(rng, 12, 800, workers=8, **design)
        found = cp.fit(cp.read_comparisons(table), draws=400).to_frame()
        held += true.between(found["low"], found["high"]).tolist()
    assert 0.84 < np.mean(held) < 0.96


def test_judges_are_told_apart(fit):
    assert fit.labels.corr(TRUTH) > 0.98
    workers = fit.workers
    assert workers["position_bias"].idxmax() == "w5"
    assert workers.loc["w5", "position_bias_low"] > 1
    assert workers.loc["w7", "reliability_high"] < 0 < workers.loc["w0", "reliability_low"]
    verdicts = cp.audit(fit)["verdict"].sort_index().tolist()
    assert verdicts == ["sound"] * 5 + ["biased", "spammer", "adversary"]


def test_predictions_follow_the_rows_and_use_the_worker(fit):
    best, worst = TRUTH.idxmax(), TRUTH.idxmin()
    rows = [("w0", best, worst), ("w7", best, worst), ("w5", worst, best), ("w0", worst, best)]
    found = fit.predict(pd.DataFrame(rows, [7, 3, 5, 1], ["worker", "left", "right"]))
    assert (found.index.tolist(), found.columns.tolist()) == (
        [7, 3, 5, 1],
        ["left", "right", "tie"],
    )
    np.testing.assert_allclose(found.sum(axis=1), 1)
    assert found.loc[7, "left"] > 0.8 > 0.2 > found.loc[3, "left"]
    assert found.loc[5, "left"] > 2 * found.loc[1, "left"]
    with pytest.warns(cp.DataWarning, match="count as equals"):
        unseen = fit.predict([(best, "new"), (worst, "new")])
    assert unseen.iloc[0].equals(unseen.iloc[1])


def test_length_is_set_apart_from_the_scores():
    rng = np.random.default_rng(0)
    table, _ = duels(items=2, votes=2000, workers=1)
    lengths = {
        f"{x}_length": rng.lognormal(5 + (table[x] == "m00"), 0.7) for x in ("left", "right")
    }
    table = table.assign(**lengths)
    lead = (table["left_length"] - table["right_length"]) / sum(lengths.values())
    table["winner"] = np.where(rng.random(2000) < expit(3 * lead), "left", "right")
    assert cp.fit(table).to_frame().loc["m00", "low"] > 0.3
    controlled = cp.fit(cp.read_comparisons(table, covariates=["length"]))
    assert abs(controlled.labels["m00"]) < 0.1
    assert "A typical lead in length adds 1." in str(controlled.diagnose())


def test_a_file_with_the_winner_first_shows_no_position_bias():
    table, _ = duels(items=6, votes=600, workers=1)
    loser = table["left"].where(table["left"] != table["winner"], table["right"])
    fit = cp.fit(table.assign(left=table["winner"], right=loser))
    np.testing.assert_allclose(fit.labels, cp.fit(table, "bradley-terry").labels, atol=0.01)
    assert "position_bias" not in fit.workers
    assert fit.labels.equals(cp.fit(table[["worker", "winner"]].assign(loser=loser)).labels)


def test_undefeated_items_and_separate_parts():
    table = pd.DataFrame({"left": [*"aabcxy"], "right": [*"bccbyx"], "winner": [*"aabcxx"]})
    fit = cp.fit(table)
    board = cp.leaderboard(fit)
    assert board["rank"].to_dict() == {"a": 1, "b": 2, "c": 2, "x": 1, "y": 2}
    assert board["rank_high"].groupby(board["part"]).max().tolist() == [3, 2]
    np.testing.assert_allclose(fit.draw_truth(20).groupby(board["part"]).sum(), 0, atol=1e-5)
    assert np.isnan(cp.win_chances(fit).loc["a", "x"])
    assert "2 disconnected parts" in fit.diagnose().problems[0].text
    assert board.loc[cp.next_pairs(fit).iloc[0, :2], "part"].tolist() == [1, 2]


def test_the_leaderboard_follows_the_joint_draws(fit):
    board, draws = cp.leaderboard(fit, elo=True), fit.draw_truth(2000)
    first, second = board.index[:2]
    assert board["rank"].tolist() == [*range(1, 11)]
    assert board["score"].mean() == pytest.approx(1000)
    odds = 10 ** ((board.loc[first, "score"] - board.loc[second, "score"]) / 400)
    assert cp.win_chances(fit).loc[first, second] == pytest.approx(odds / (1 + odds), abs=0.005)
    ahead = (draws.loc[first] > draws.loc[second]).mean()
    assert cp.win_chances(fit, of="score").loc[first, second] == pytest.approx(ahead)
    assert board.loc[first, "p_best"] == pytest.approx((draws.idxmax() == first).mean())
    with pytest.raises(cp.InputError, match="needs draws"):
        cp.next_pairs(cp.fit(TABLE, "win-rate"))


def test_groups_of_items_have_means_and_contrasts(fit):
    groups, draws = (TRUTH > 0).map({True: "good", False: "poor"}), fit.draw_truth(2000)
    means = cp.mean_grades(fit, by=groups)
    np.testing.assert_allclose(means["mean"], fit.labels.groupby(groups).mean(), atol=1e-5)
    gaps = -draws.groupby(groups).mean().diff().iloc[1]
    found = cp.contrasts(fit, groups, population=False).loc[0, ["low", "high"]]
    np.testing.assert_allclose(found.astype(float), gaps.quantile([0.05, 0.95]), atol=0.02)


def test_the_next_votes_go_to_the_item_that_is_least_known():
    table, _ = duels(items=8, votes=3000)
    is_rare = (table[["left", "right"]] == "m03").any(axis=1)
    asked = cp.next_pairs(cp.fit(table[~is_rare | (is_rare.cumsum() < 12)]), 200)
    assert asked["votes"].sum() == 200
    assert "m03" in asked.iloc[0].tolist()
    assert len(asked) > 1


def own(data):
    with numpyro.plate("item", data.n_items):
        truth = numpyro.sample("truth", dist.Normal(0, 1))
    with numpyro.plate("worker", data.n_workers):
        care = numpyro.sample("care", dist.Normal(1, 1))
    cp.observe_comparisons(data, care[data.worker] * (truth[data.left] - truth[data.right]), -0.7)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:Estimated shape parameter of Pareto")
def test_a_users_model_is_compared_and_handed_to_arviz(fit):
    mine = cp.fit(fit.data, own, method="lbfgs")
    assert mine.workers["care"].idxmin() == "w7"
    assert mine.predict([(TRUTH.idxmax(), TRUTH.idxmin())]).loc[0, "left"] > 0.6
    table = cp.compare({"plain": cp.fit(fit.data, "davidson"), "mine": mine, "default": fit})
    assert table.index.tolist() == ["default", "mine", "plain"]
    tree = fit.to_arviz(full=True)
    assert tree.posterior["truth"]["item"].to_numpy().tolist() == TRUTH.index.tolist()
    assert az.loo(tree).elpd == pytest.approx(table.loc["default", "elpd"], abs=25)
    logs = tree.log_likelihood["responses"].to_numpy()[0]
    frame = fit.data.to_frame()
    given = fit.predict(frame).to_numpy()[np.arange(len(frame)), fit.data.label]
    np.testing.assert_allclose(np.exp(logsumexp(logs, axis=0)) / len(logs), given, atol=0.01)


def test_gold_teaches_about_the_judges():
    table, truth = duels(items=8, votes=400, workers=4, gain=[1.5, 1.5, -1.5, -1.5])
    for sign in (1, -1):
        fit = cp.fit(cp.read_comparisons(table, gold=sign * truth[:5]))
        workers = fit.workers
        assert sign * fit.labels.corr(truth) > 0.9
        for column in ("reliability", "gold_accuracy"):
            assert sign * (workers[column].iloc[:2].min() - workers[column].iloc[2:].max()) > 0


def test_the_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TABLE[:300].replace({"m00": "<b>m00"}).to_csv("votes.csv", index=False)
    for line in (
        "fit votes.csv --out scores.csv --workers workers.csv --save fit.nc",
        "predict fit.nc votes.csv --out chances.csv",
        "leaderboard fit.nc --load --elo --out board.csv",
        "next votes.csv -n 7 --out next.csv",
        "report votes.csv --out page.html",
    ):
        assert not main(line.split())
    scores, chances, board, asked = (
        pd.read_csv(f"{name}.csv") for name in ("scores", "chances", "board", "next")
    )
    assert " ".join(scores) == "item score low high rank rank_low rank_high"
    assert (chances.shape, chances.columns[0]) == ((300, 4), "pair")
    assert board["item"].tolist() == scores.sort_values("rank")["item"].tolist()
    assert asked["votes"].sum() == 7
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "&lt;b&gt;m00" in page
    assert "<b>m00" not in page
    assert "Position bias" in page
