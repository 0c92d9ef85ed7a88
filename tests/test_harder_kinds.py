"""The defaults for tags, features and candidate sets on simulated jobs that invite a mistake."""

import numpy as np
import pandas as pd
import pytest
from designs import candidates, features, tags

import crowdppl as cp
from crowdppl.data.error_correlation import moments_of_being_right

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("size", "design"),
    [
        ((200, 400), "careful"),
        pytest.param((500, 1000), "careful", marks=slow),
        pytest.param((500, 1000), "skewed rates", marks=slow),
    ],
)
def test_a_lone_tick_of_a_rare_tag_does_not_vouch_for_itself(size, design):
    job = tags.ticked(0, *size, **tags.DESIGNS[design])
    found = tags.scores(*job)
    assert found["f1"] > tags.scores(*job, "majority-vote")["f1"] - 0.015
    assert found["chosen"] == pytest.approx(1, abs=0.08)
    assert found["sum"] == pytest.approx(1, abs=0.15)


def test_tags_that_are_ticked_as_guesses_are_not_leaned_towards():
    job = tags.guessed(0)
    found, vote = tags.scores(*job), tags.scores(*job, "majority-vote")
    assert found["f1"] > vote["f1"] + 0.02
    assert found["chosen"] == pytest.approx(1, abs=0.3)


def _with_companions(companion, extra=0.0, seed=0):
    """Four well separated classes, whose sets also hold `companion(truth, rng)`."""
    rng, one_hot = np.random.default_rng(seed), np.eye(4, dtype=bool)
    truth = rng.integers(4, size=400)
    sets = one_hot[truth] | one_hot[companion(truth, rng)] | (rng.random((400, 4)) < extra)
    return cp.PartialLabels(4 * one_hot[truth] + rng.normal(size=(400, 4)), sets), truth


@pytest.mark.parametrize("extra", [0, 0.2])
def test_classes_that_always_bring_the_next_share_their_probability(extra, tmp_path):
    data, truth = _with_companions(lambda truth, rng: (truth + 1) % 4, extra)
    fit = cp.fit(data)
    found = fit.probabilities.to_numpy()
    for step in (0, 1):
        assert np.median(found[np.arange(400), (truth + step) % 4]) == pytest.approx(0.5, abs=0.02)
    assert "always brings another" in str(fit.diagnose())
    fit.save(tmp_path / "fit.nc")
    assert cp.load(tmp_path / "fit.nc").predict(data.features).max(axis=1).median() < 0.55


def test_gold_tells_apart_classes_that_always_bring_the_next():
    data, truth = _with_companions(lambda truth, rng: (truth + 1) % 4)
    fit = cp.fit(data.with_gold(pd.Series(truth[:40]), []))
    assert fit.probabilities.to_numpy()[np.arange(400), truth].mean() > 0.8


def test_a_class_that_is_also_found_alone_gives_its_partner_away():
    data, truth = _with_companions(lambda truth, rng: np.where(truth == 0, 1, truth), 0.2)
    assert cp.fit(data).probabilities.to_numpy()[truth == 0, 0].mean() > 0.75


def test_a_class_that_is_in_every_pair_is_found():
    data, truth = _with_companions(lambda x, rng: np.where(x == 0, rng.integers(1, 4, 400), 0))
    found = cp.fit(data).probabilities.to_numpy()
    assert found[truth == 0, 0].mean() > 0.85
    assert found[truth != 0, 0].mean() < 0.05


@pytest.mark.parametrize("hard", [0, 0.3])
def test_the_error_correlation_has_its_closed_form(hard):
    rng, (item, worker) = np.random.default_rng(0), np.indices((20_000, 3)).reshape(2, -1)
    truth, right = rng.integers(2, size=20_000), np.where(rng.random(20_000) < hard, 0.5, 0.9)
    label = truth[item] ^ (rng.random(len(item)) > right[item])
    data = cp.read(pd.DataFrame({"item": item, "worker": worker, "label": label}))
    found = moments_of_being_right(data, data.weight[:, None], np.eye(2)[truth][:, None])
    assert found.correlation == pytest.approx(
        right.var() / (right.mean() * (1 - right.mean())), abs=0.015
    )
    assert found.pairs == 20_000 * 3 * 2


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("design", ["leaked answer", "leaked worker", "pre-label, accepted"])
def test_a_column_made_from_the_answers_or_behind_them_does_no_harm(design, classes):
    answers, columns, _ = features.job(0, 500, classes, **features.DESIGNS[design])
    fit = cp.fit(cp.read(answers, features=columns))
    np.testing.assert_allclose(fit.probabilities, cp.fit(answers).probabilities, atol=1e-6)
    assert "'note' was set aside" in repr(fit)
    guessed = fit.predict(columns).idxmax(axis=1)  # without answers, it is the best there is
    assert np.mean(guessed == columns["note"].str[1:].astype(int)) > 0.95


@pytest.mark.parametrize("coding", ["numbers", "one-hot"])
def test_the_other_features_still_help_beside_a_leak(coding, tmp_path):
    answers, columns, truth = features.job(0, column="first answer", signal=1)
    note = columns.pop("note").str[1:].astype(int)
    coded = {"note": note} if coding == "numbers" else {f"is{k}": note == k for k in range(3)}
    fit = cp.fit(cp.read(answers, features=columns.assign(**coded)))
    without = cp.fit(cp.read(answers, features=columns))
    assert np.mean(fit.labels == truth) > np.mean(without.labels == truth) - 0.015
    fit.save(tmp_path / "fit.nc")
    one, other = (columns.assign(**coded).assign(**dict.fromkeys(coded, x)) for x in (0, 1))
    assert cp.load(tmp_path / "fit.nc").predict(one).equals(fit.predict(other))


@pytest.mark.parametrize("design", ["a good column", "a flawless column"])
def test_a_column_that_is_independent_of_the_workers_is_used(design):
    found = features.scores(*features.job(0, 600, 3, 4, **features.DESIGNS[design]))
    assert found["with"] > found["alone"] + 0.04


def test_gold_clears_a_column_that_two_answers_an_item_cannot():
    answers, columns, truth = features.job(0, 600, 3, 2, column="clue")
    assert "set aside" in repr(cp.fit(cp.read(answers, features=columns)))
    fit = cp.fit(cp.read(answers, features=columns, gold=truth[:40]))
    assert np.mean(fit.labels == truth) > 0.92


@pytest.mark.parametrize("size", [(400, 3, 1), (400, 6, 0.7), (300, 4, 0)])
@pytest.mark.parametrize("design", ["one class always", "one class always, in pairs"])
def test_a_class_that_is_always_a_candidate_is_not_taken_for_the_truth(design, size):
    found = candidates.scores(*candidates.job(0, *size, **candidates.DESIGNS[design]))
    assert found["accuracy"] > found["guess"] + (0.25 if size[2] else 0.1)
    assert found["confidence"] < found["accuracy"] + 0.08


def test_new_sets_are_read_as_the_fitted_ones_were():
    data, truth = candidates.job(0, 800, 4, 0.3, first=1, others=0)
    is_new = np.arange(800) < 400
    predicted = cp.fit(data.subset(~is_new)).predict(data.subset(is_new))
    assert np.mean(predicted.idxmax(axis=1) == truth[is_new]) > 0.95
