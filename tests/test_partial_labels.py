"""Candidate sets: the container, the likelihood, and each method against an independent truth."""

import itertools

import jax
import numpy as np
import numpyro
import pandas as pd
import pytest
from helpers import blobs, standardised
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, sparse
from scipy.special import logit, softmax
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import crowdppl as cp
from crowdppl.data.basis import gram
from crowdppl.learners import kernel_ridge, neighbours
from crowdppl.likelihoods.candidates import CandidateSets, CrowdSets
from crowdppl.models.partial_label import binary, m3pl, pl_ecoc, pl_leaf

X, TRUTH = blobs(120, gap=1)
Z = standardised(X)
SINGLETONS, PAIRS = cp.PartialLabels(X, TRUTH), cp.corrupt(X, TRUTH)
SHARES = PAIRS.vote_shares()


def test_every_way_to_give_the_sets_agrees():
    features, matrix = np.eye(3), np.array([[1, 1, 0], [0, 1, 0], [1, 0, 1]])
    lists, names = [["a", "b"], "b", {"c", "a"}], [*"abc"]
    named = pd.DataFrame(features, [*"xyz"])
    for data in (
        cp.PartialLabels(features, matrix, classes=names),
        cp.PartialLabels(sparse.csr_array(features), sparse.csr_array(matrix), classes=names),
        cp.PartialLabels(features, (2 * matrix - 1), classes=names),
        cp.PartialLabels(features.tolist(), matrix.tolist(), classes=names),
        cp.PartialLabels(features, lists),
        cp.PartialLabels(features, ["a|b", "b", "c | a"]),
        cp.PartialLabels(features, pd.Series(matrix.tolist()), classes=names),
        cp.PartialLabels(features, pd.Series(lists, [2, 0, 1])),  # an array goes by position
        cp.PartialLabels(pd.DataFrame(features, [2, 0, 1]), pd.Series(lists[1:] + lists[:1])),
        cp.PartialLabels(named, pd.Series(lists, [*"xyz"])[::-1]),
        cp.PartialLabels.from_complementary(features, ["c", ["a", "c"], "b"]),
    ):
        assert data.to_frame()["candidates"].tolist() == [["a", "b"], ["b"], ["a", "c"]]


@pytest.mark.parametrize(
    ("features", "sets", "message"),
    [
        (np.eye(3), [[1, 0], [0, 0], [0, 1]], "row 1 is empty"),
        (np.eye(3), [["a"], ["b"], []], "row 2 is empty"),
        (np.eye(3), [[1, 0], [0, 1]], "3 rows of features and 2 of candidates, so row 2"),
        ([[1, 2], [3, np.inf]], [[1, 0], [0, 1]], "not finite in row 1"),
        (pd.DataFrame({"f": [1, None]}, [*"ab"]), ["x", "y"], r"row 1 \(item 'b'\)"),
        ([[1, 2], [3]], [[1, 0], [0, 1]], "row 1 is not as long"),
        (np.eye(2), np.array([[1, 0], [0.5, 0.5]]), "row 1 hold '0.5'"),
        (np.eye(2), ["a", "a"], "from 2"),
    ],
)
def test_bad_input_names_the_row(features, sets, message):
    with pytest.raises(cp.InputError, match=message):
        cp.PartialLabels(features, sets)


def test_gold_stays_and_teaches():
    sets = [["a", "b"]] * 40
    side = np.arange(40) % 2
    data = cp.PartialLabels(5.0 * side[:, None] + X[:40, :1] / 9, sets, gold={0: "b", 1: "a"})
    assert cp.fit(data, "clpl").labels.tolist() == ["b", "a"] * 20
    assert "twin" in str(cp.fit(cp.PartialLabels(X[:40], sets), "clpl").diagnose().problems[0])
    with pytest.raises(cp.InputError, match="not among its candidates"):
        cp.PartialLabels(np.eye(2), [["a"], ["b"]], gold={0: "b"})


@given(st.integers(1, 4), st.floats(0, 1), st.sampled_from([None, 0.0, 1.0]))
def test_corruption_follows_its_protocol(r, p, epsilon):
    truth = np.arange(60) % 6
    sets = cp.corrupt(np.eye(60), truth, p=p, r=r, epsilon=epsilon).candidates
    widened = sets.sum(axis=1) > 1
    assert sets[np.arange(60), truth].all()
    assert widened.sum() == round(60 * p)
    assert (sets[widened].sum(axis=1) == r + 1).all()
    assert epsilon is None or (sets[np.arange(60), (truth + 1) % 6][widened] == epsilon).all()


def crowd_of(sets, workers):
    """Each row of `sets` by each worker, with items in the rows' order."""
    table = pd.DataFrame(np.repeat(sets, workers, axis=0)).add_prefix("c")
    pairs = {"item": np.arange(len(sets)).repeat(workers), "worker": [*range(workers)] * len(sets)}
    return cp.read_tags(table.assign(**pairs))


@pytest.mark.usefixtures("unoptimised")
def test_the_chances_of_all_sets_sum_to_one():
    rng, every = np.random.default_rng(0), np.array([*itertools.product([0, 1], repeat=3)])
    prevalence, rates = np.array([0.5, 0.3, 0.2]), rng.uniform(0.1, 0.6, (3, 3))
    single = cp.PartialLabels(np.eye(7), every[1:])
    crowd = cp.PartialLabels.from_tags(crowd_of(every, 1))
    for data, distractor, hit in ((single, rates, np.ones(3)), (crowd, rates[:1], np.array([0.8]))):
        sets = CrowdSets if data is crowd else CandidateSets
        chances = np.exp(sets(data, prevalence, distractor, hit).log_prob(data.label))
        assert chances.sum() == pytest.approx(1, abs=1e-5)
    # {0, 1} by hand: the truth is one of the two, the other joins, and class 2 does not.
    by_hand = sum(prevalence[k] * rates[k, 1 - k] * (1 - rates[k, 2]) for k in (0, 1))
    log_prob = CandidateSets(single, prevalence, rates, np.ones(3)).log_prob(single.label)
    assert np.exp(log_prob[5]) == pytest.approx(by_hand, rel=1e-5)


@pytest.mark.usefixtures("unoptimised")
def test_a_crowd_with_known_rates_is_weighted_approval_voting():
    data = cp.PartialLabels.from_tags(crowd_of(np.eye(3, dtype=int)[:1], 2))
    label, hit, false = np.array([[1, 1, 0], [0, 1, 1]]), np.array([0.9, 0.6]), np.array([0.2, 0.4])
    found = CrowdSets(data, np.ones(3) / 3, false[:, None].repeat(3, 1), hit).probabilities(label)
    np.testing.assert_allclose(found[0], softmax((logit(hit) - logit(false)) @ label), atol=1e-5)


@pytest.mark.usefixtures("unoptimised")
def test_a_crowds_rates_are_recovered_with_or_without_features():
    rng, hit = np.random.default_rng(0), np.array([0.95, 0.9, 0.5, 0.5])
    rates = np.where(np.eye(4, dtype=bool)[TRUTH][:, None], hit[:, None], 0.2)
    table = pd.DataFrame((rng.random(rates.shape) < rates).reshape(-1, 4).astype(int))
    tags = cp.read_tags(table.assign(item=np.arange(120).repeat(4), worker=[*"abcd"] * 120))
    alone = cp.fit(tags, "latent-truth", method="em")
    assert np.mean(alone.labels == TRUTH) > np.mean(tags.vote_shares().argmax(axis=1) == TRUTH)
    np.testing.assert_allclose(alone.workers["hit_rate"], hit, atol=0.12)
    np.testing.assert_allclose(alone.workers["distractor_rate"], 0.2, atol=0.06)
    assert [finding.topic for finding in alone.diagnose().problems] == ["panel"]
    new = pd.DataFrame({"item": "n", "worker": ["a", "stranger"], 0: 0, 1: 0, 2: 1, 3: [0, 1]})
    assert alone.predict(new).idxmax(axis=1)["n"] == 2

    data = cp.PartialLabels.from_tags(tags, X)
    both = cp.fit(data, method="em")
    assert np.mean(both.labels == TRUTH) > np.mean(alone.labels == TRUTH)
    assert np.mean(both.predict(X).idxmax(axis=1) == TRUTH) > 0.7
    with pytest.raises(cp.InputError, match="latent-truth"):
        cp.fit(data, "ipal")


def test_em_never_falls_and_finds_the_mode():
    by_em = cp.fit(PAIRS, "pl-em", tol=1e-8)
    assert np.diff(by_em.objective).min() > -1e-3

    def loss(vector):
        weights, intercept = vector[:12].reshape(3, 4), vector[12:]
        inside = (softmax(Z @ weights + intercept, axis=1) * PAIRS.candidates).sum(axis=1)
        return -np.log(inside).sum() + (weights**2).sum() / 2 + (intercept**2).sum() / 8

    mode = optimize.minimize(loss, np.zeros(16)).x[:12].reshape(3, 4)
    np.testing.assert_allclose(by_em.parameters["weights"], mode, atol=0.02)
    one_round = cp.fit(PAIRS, cp.models.CORD(rounds=1))
    np.testing.assert_allclose(one_round.probabilities, by_em.probabilities, atol=0.05)


def test_kernel_features_learn_a_ring():
    points = np.random.default_rng(0).normal(size=(300, 2))
    truth = np.digitize(np.linalg.norm(points, axis=1), [0.9, 1.5])
    data = cp.corrupt(points[:200], truth[:200], p=0.5)
    for model in (cp.models.PLEM(kernel="rbf", width=0.5), None):
        assert (
            np.mean(cp.fit(data, model).predict(points[200:]).idxmax(axis=1) == truth[200:]) > 0.8
        )


@pytest.mark.usefixtures("unoptimised")
def test_the_program_runs_under_numpyro_and_takes_a_users_form():
    model = cp.models.LatentTruth(rates="pair")
    draws = numpyro.infer.Predictive(model, num_samples=2)(
        jax.random.key(0), PAIRS.without_labels()
    )
    assert draws["responses"].shape == (2, 120, 4)
    assert draws["responses"].any(axis=2).all()

    def own(data):
        rate = numpyro.sample("rate", numpyro.distributions.Beta(1, 1))
        cp.observe_candidates(data, np.ones(4) / 4, rate)

    assert cp.fit(PAIRS, own, method="lbfgs").parameters["rate"] == pytest.approx(1 / 3, abs=0.01)


def test_singletons_give_the_multiclass_svm():
    """Crammer and Singer's quadratic program, over 16 weights and a slack for each item."""
    design, signs = np.c_[Z, np.ones(120)], np.eye(4)[TRUTH][:, None] - np.eye(4)
    leads = np.einsum("if,ikc->ikfc", design, signs).reshape(480, 16)  # of the truth over class k
    wanted = 1 - np.eye(4)[TRUTH].ravel()
    ridge, cost = np.r_[np.full(16, 0.01), np.zeros(120)], np.r_[np.zeros(16), np.ones(120) / 120]
    least = optimize.minimize(
        lambda x: (ridge @ x**2 / 2 + cost @ x, ridge * x + cost),
        np.r_[np.zeros(16), np.ones(120)],
        jac=True,
        constraints=optimize.LinearConstraint(np.c_[leads, np.eye(120).repeat(4, axis=0)], wanted),
        method="SLSQP",
    )
    found = np.ravel(cp.fit(SINGLETONS, cp.models.PLSVM(penalty=0.01)).parameters["weights"])
    slack = (wanted - leads @ found).reshape(120, 4).max(axis=1)
    assert 0.01 / 2 * found @ found + slack.mean() == pytest.approx(least.fun, rel=0.01)
    labels = cp.fit(SINGLETONS, cp.models.M3PL(cost=1 / 1.2)).predict(X).idxmax(axis=1)
    assert np.mean(labels == (design @ least.x[:16].reshape(4, 4)).argmax(axis=1)) > 0.97


def test_singletons_give_the_supervised_methods():
    def agree(model, oracle, **options):
        found = cp.fit(SINGLETONS, model, **options).predict(X).idxmax(axis=1)
        return np.mean(found == oracle.fit(Z, TRUTH).predict(Z))

    weights = cp.fit(SINGLETONS, cp.models.CLPL(cost=1)).parameters["weights"]
    one_against_rest = LinearSVC(intercept_scaling=100, tol=1e-8).fit(Z, TRUTH)
    np.testing.assert_allclose(weights[:-1].T, one_against_rest.coef_, atol=0.01)
    assert agree(cp.models.CORD(rounds=1), LogisticRegression()) == 1
    voters = KNeighborsClassifier(10, weights=lambda x: 1 - x / x.sum(axis=1, keepdims=True))
    found = cp.fit(SINGLETONS, cp.models.PLKNN(standardise=True)).predict(X)
    np.testing.assert_allclose(found, voters.fit(Z, TRUTH).predict_proba(Z), atol=1e-4)
    duels = cp.fit(SINGLETONS, cp.models.PALOC(stacking=0, standardise=True))
    oracle = SVC(C=5, gamma=0.5 / duels.parameters["width"] ** 2).fit(Z, TRUTH)
    assert np.mean(duels.predict(X).idxmax(axis=1) == oracle.predict(Z)) > 0.97


def test_the_assignment_is_the_cheapest_that_keeps_the_quotas():
    shares, costs = SHARES[:8], np.random.default_rng(0).random((8, 4))
    feasible = [
        labels
        for labels in itertools.product(*map(np.flatnonzero, shares))
        if (abs(np.bincount(labels, minlength=4) - shares.sum(axis=0)) < 1).all()
    ]
    best = min(feasible, key=lambda labels: costs[np.arange(8), labels].sum())
    assert m3pl.assign(shares, costs).tolist() == [*best]


def test_smoothing_stays_inside_the_sets_and_lowers_its_loss():
    index = neighbours.nearest(Z, 10)[0]
    assert (index != np.arange(120)[:, None]).all()
    weights = neighbours.reconstruction(Z, index, Z, convex=True)
    oracle = optimize.minimize(
        lambda w: np.square(w @ Z[index[7]] - Z[7]).sum(),
        np.full(10, 0.1),
        bounds=[(0, 1)] * 10,
        constraints={"type": "eq", "fun": lambda w: w.sum() - 1},
    )
    assert np.square(weights[7] @ Z[index[7]] - Z[7]).sum() <= oracle.fun + 1e-6
    smoothed, graph = pl_leaf.smooth(SHARES, index, weights), neighbours.as_graph(index, weights)
    assert (smoothed[SHARES == 0] == 0).all()
    np.testing.assert_allclose(smoothed.sum(axis=1), 1)
    assert (
        np.square(smoothed - graph @ smoothed).sum()
        < 0.8 * np.square(SHARES - graph @ SHARES).sum()
    )


def test_ipal_without_spreading_keeps_even_shares():
    np.testing.assert_allclose(cp.fit(PAIRS, cp.models.IPAL(spreading=0)).probabilities, SHARES)


def test_no_set_straddles_a_split_that_it_trains():
    sets = cp.corrupt(np.eye(200), np.arange(200) % 9, r=2).candidates
    code = pl_ecoc.draw_code(sets, 0.1, np.random.default_rng(0))
    sides = pl_ecoc.sides(sets, code)
    assert len(np.unique(code, axis=1).T) == code.shape[1] == 32
    assert (sides != 0).mean(axis=0).min() >= 0.1
    for item, split in np.ndindex(sides.shape):
        own = set(code[sets[item], split])
        assert sides[item, split] == (own.pop() if len(own) == 1 else 0)
    assert not binary.fit_machines(Z, np.ones((120, 1)), 1, 1)(Z, Z).any()


@pytest.mark.parametrize("name", ["pl-ecoc", "paloc", "pl-leaf", "m3pl", "ipal", "pl-knn"])
def test_quadratic_methods_refuse_past_their_limit(name):
    with pytest.raises(cp.InputError, match="at most"):
        cp.fit(cp.PartialLabels(np.zeros((200_001, 1)), np.ones((200_001, 2))), name)


def test_left_out_predictions_are_those_of_a_refit():
    rng = np.random.default_rng(0)
    design = np.vstack([Z[:40], Z[:3]]).astype(np.float32)  # duplicates leave together
    targets, weight = rng.normal(size=(43, 2)), rng.uniform(0.2, 1, 43)
    kernel = kernel_ridge.Kernel(kernel_ridge.GAUSSIAN, kernel_ridge.STANDARD, 0.5)
    smoother = kernel_ridge.Smoother(kernel, design, np.ones(3), weight, 100)
    width = kernel_ridge.Similarity(kernel, design[smoother.rows], np.ones(3)).width
    similarity = gram(design, design, width).astype(float) + 1e6  # a free intercept
    for item in (0, 5):
        rest = np.flatnonzero((design != design[item]).any(axis=1))
        system = similarity[rest][:, rest] + np.diag(smoother.penalties[5] / weight[rest])
        expected = similarity[item, rest] @ np.linalg.solve(system, targets[rest])
        np.testing.assert_allclose(smoother.left_out(targets, 5)[item], expected, atol=5e-3)


def test_the_estimator_works_in_scikit_learn():
    lists = [{f"c{k}" for k in np.flatnonzero(row)} for row in PAIRS.candidates]
    pipeline = make_pipeline(StandardScaler(), cp.Estimator("pl-knn"))
    grid = {"estimator__model__neighbours": [1, 8]}
    for sets, truth in ((PAIRS.candidates, TRUTH), (lists, np.char.add("c", TRUTH.astype(str)))):
        search = GridSearchCV(clone(pipeline), grid, cv=3, error_score="raise").fit(X, sets)
        assert search.best_params_ == {"estimator__model__neighbours": 8}
        assert np.mean(search.predict(X) == truth) > 0.7
    fitted = cp.Estimator("pl-knn").fit(X, PAIRS.candidates)
    inside = PAIRS.candidates[np.arange(120), fitted.predict(X)]
    assert fitted.score(X, PAIRS.candidates) == pytest.approx(inside.mean())
    rare = [*map(list, lists[:-1]), ["seen once"]]
    assert cross_val_score(cp.Estimator(), X, rare, cv=KFold(2), error_score="raise").min() > 0.6


def test_the_default_beats_the_published_methods_on_msrcv2(shared):
    path = shared / "partial" / "original" / "MSRCv2.mat"
    data, truth = cp.read_partial(path), np.load(shared / "partial" / "msrcv2.npz")["y"]
    test = np.random.default_rng(0).random(len(truth)) < 0.25
    predicted = cp.fit(data.subset(~test)).predict(data.features[test])
    assert np.mean(predicted.idxmax(axis=1) == truth[test]) > 0.58
    assert cp.metrics.score(cp.fit(data, "pl-knn"), path)["accuracy"] > 0.55


def test_columns_and_items_go_by_name():
    frame = pd.DataFrame(X, [f"i{at}" for at in range(120)], ["id", "label", "z"])
    sets = pd.DataFrame(PAIRS.candidates, frame.index, [*"dcba"])
    data = cp.PartialLabels(frame, sets)
    fit, expected = cp.fit(data, "pl-knn"), cp.fit(PAIRS, "pl-knn").predict(X[[0, 0, 1]])
    new = frame.iloc[[0, 0, 1], ::-1]
    for form in (new, new.to_dict("list"), new.to_dict("records")):
        np.testing.assert_allclose(fit.predict(form), expected)
    np.testing.assert_allclose(
        cp.fit(PAIRS, "pl-knn").predict(pd.DataFrame(X[[0, 0, 1]])[[2, 0, 1]]), expected
    )
    assert data.subset(["i7", "i3"]).to_frame().equals(data.subset([7, 3]).to_frame())
    with pytest.raises(cp.InputError, match="once"):
        data.subset([0, 0])
    estimator = cp.Estimator("pl-knn").fit(frame, sets)
    assert estimator.score(frame, sets[[*"abcd"]]) == estimator.score(frame, sets) > 0.8


def test_the_default_claims_nothing_from_noise():
    fit = cp.fit(cp.PartialLabels(np.random.default_rng(5).normal(size=(120, 6)), PAIRS.candidates))
    assert fit.probabilities.max(axis=1).mean() < 0.56


def test_the_default_wins_a_comparison_on_new_items():
    fits = {"poor": cp.fit(PAIRS, cp.models.PLKNN(100)), "default": cp.fit(PAIRS)}
    assert fits["default"].model.name == "pl-stack"
    table = cp.compare(fits, folds=3)
    assert table.index[0] == "default"
    assert table.loc["poor", "elpd_diff"] < -3 * table.loc["poor", "diff_se"]


def test_what_a_fit_lacks_is_explained():
    fit = cp.fit(PAIRS, "clpl")
    for ask, message in {
        lambda: fit.workers: "no workers",
        fit.to_arviz: "latent-truth",
        fit.intervals: "label distributions",
        lambda: fit.predict(np.ones((2, 5))): "3 features",
        lambda: fit.predict([[1, 2, np.nan]]): "row 0",
        lambda: cp.fit(fit.data, "sa-bfgs"): "read_distributions",
        lambda: cp.models.PLKNN(neighbours=0): "neighbours",
        lambda: cp.models.CLPL(cost=-1): "cost",
    }.items():
        with pytest.raises(cp.InputError, match=message):
            ask()


def test_the_default_learns_from_sets_of_eight_classes_in_ten():
    from sklearn.datasets import load_digits

    features, truth = (x[:500] for x in load_digits(return_X_y=True))
    assert np.mean(cp.fit(cp.corrupt(features, truth, r=7)).labels == truth) > 0.85
