"""Coefficients of agreement, held to published examples and to other packages' figures."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import simulated
from sklearn.metrics import cohen_kappa_score

import crowdppl as cp
from crowdppl.cli import main

# Krippendorff (2011), "Computing Krippendorff's alpha-reliability": four coders, twelve units.
CODERS = ["123321412...", "1233224125.3", ".3332342251.", "12332441251."]
# irrCAC 0.4.4 on those: Conger, Fleiss, Krippendorff and Gwet.
IRRCAC = {
    None: [0.76206689, 0.76116928, 0.74342105, 0.77544407],
    "linear": [0.81313703, 0.81794477, 0.80038388, 0.85873914],
    "quadratic": [0.85716822, 0.86493506, 0.84910714, 0.91400072],
}


def long(matrix):
    """From workers by items, with -1 for a gap."""
    worker, item = np.nonzero(matrix >= 0)
    return pd.DataFrame({"item": item, "worker": worker, "label": matrix[worker, item]})


def coders():
    return long(np.array([[-1 if x == "." else int(x) for x in row] for row in CODERS]))


def panel(workers=3, items=600, classes=4, accuracy=0.7, seed=0):
    rng = np.random.default_rng(seed)
    truth, shape = rng.integers(classes, size=items), (workers, items)
    return np.where(rng.random(shape) < accuracy, truth, rng.integers(classes, size=shape))


@pytest.mark.parametrize(
    ("weights", "alpha"), [(None, 0.743), ("ordinal", 0.815), ("quadratic", 0.849)]
)
def test_krippendorffs_worked_example(weights, alpha):
    found = cp.agreement(coders(), weights=weights).loc["krippendorff", "value"]
    assert found == pytest.approx(alpha, abs=5e-4)


@pytest.mark.parametrize("weights", IRRCAC)
def test_values_match_irrcac(weights):
    found = cp.agreement(coders(), weights=weights)["value"]
    np.testing.assert_allclose(found.iloc[1:], IRRCAC[weights], atol=1e-7)


def test_intervals_match_irrcac():
    found = cp.agreement(long(panel(items=50)), weights="linear")
    np.testing.assert_allclose(
        found["low"].iloc[1:], [0.26593799, 0.26554901, 0.26955187, 0.28963927], atol=1e-7
    )


@pytest.mark.parametrize("weights", [None, "linear", "quadratic"])
def test_each_pair_gets_cohens_kappa_on_the_items_that_it_shares(weights):
    matrix = panel()
    matrix[0, :200] = -1
    pairs = cp.agreement(long(matrix), "pair", weights=weights)
    for (first, second), row in pairs.iterrows():
        both = matrix[[first, second]][:, (matrix[[first, second]] >= 0).all(axis=0)]
        assert row["items"] == both.shape[1]
        assert row["cohen"] == pytest.approx(cohen_kappa_score(*both, weights=weights))
        alone = cp.agreement(long(both), weights=weights).loc["cohen"]
        assert row.iloc[2:].tolist() == pytest.approx(alone.tolist())
    assert len(pairs) == 3


def test_each_class_is_set_against_the_rest():
    matrix = panel(workers=2)
    found = cp.agreement(long(matrix), "class")["value"]
    one, other = matrix == 2
    assert found[2, "cohen"] == pytest.approx(cohen_kappa_score(one, other))
    assert found[2, "specific"] == pytest.approx(2 * np.sum(one & other) / np.sum(matrix == 2))


def test_intervals_cover_with_gaps():
    rng, hits = np.random.default_rng(0), []
    for seed in range(60):
        matrix = np.where(rng.random((6, 150)) < 0.3, panel(6, 150, seed=seed), -1)
        row = cp.agreement(long(matrix)).loc["krippendorff"]
        hits.append(row["low"] <= 0.7**2 <= row["high"])
    assert 0.8 <= np.mean(hits) < 1


def test_a_few_unanimous_items_do_not_prove_perfect_agreement():
    found = cp.agreement(long(np.array([[0, 1] * 5] * 2)))
    assert found.loc["percent"].tolist() == pytest.approx([1, 0.05**0.1, 1])


@pytest.mark.parametrize("third", ["a referee", "a referee of some", "anyone", "unnamed"])
def test_answers_given_only_on_disagreement_change_nothing(third):
    matrix = panel()
    first_two = cp.agreement(long(matrix[:2]))["value"]
    matrix[2, matrix[0] == matrix[1]] = -1
    if third == "a referee of some":
        matrix[2, ::2] = -1
    if third == "anyone":
        matrix = np.random.default_rng(0).permuted(matrix, axis=0)
    found = cp.agreement(cp.read(long(matrix), worker=False if third == "unnamed" else None))
    assert found["value"]["percent"] == pytest.approx(first_two["percent"])
    assert found["value"]["krippendorff"] == pytest.approx(first_two["krippendorff"], abs=2e-3)
    assert "only where others disagreed" in found.attrs["note"]


@pytest.mark.parametrize("accuracy", [0.5, 0.98])
def test_uneven_overlap_alone_loses_no_answer(accuracy):
    matrix = panel(workers=150, accuracy=accuracy)
    matrix[2:, 30:] = -1  # control questions go to everyone
    assert "Left out" not in cp.agreement(long(matrix)).attrs["note"]


def test_repeats_and_abstentions_are_no_agreement():
    frame = long(panel())
    extra = frame[:300].assign(worker=9, label=7)
    padded = cp.read(pd.concat([frame, frame[:500], extra]), repeats="keep", abstain=[7])
    pd.testing.assert_frame_equal(cp.agreement(padded), cp.agreement(frame))


def test_ticks_at_random_do_not_agree_however_their_tags_differ_in_rate():
    item, worker, tag = np.indices((500, 3, 2)).reshape(3, -1)
    value = np.random.default_rng(0).random(len(tag)) < np.array([0.1, 0.9])[tag]
    frame = pd.DataFrame({"item": item, "worker": worker, "tag": tag, "value": value.astype(int)})
    data = cp.read_tags(frame)
    assert abs(cp.agreement(data).loc["fleiss", "value"]) < 0.05
    assert cp.agreement(data, "pair")["cohen"].abs().max() < 0.1
    alone = frame.query("tag == 1")[["item", "worker", "value"]].rename(columns={"value": "label"})
    np.testing.assert_allclose(cp.agreement(data, "class").iloc[6:11], cp.agreement(alone))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "pairs"}, "Did you mean 'pair'"),
        ({"weights": "linear"}, "order of the classes"),
        ({"weights": np.ones((2, 2))}, "3 x 3"),
        ({"weights": "linear", "by": "class"}, "for grades"),
    ],
)
def test_bad_options_are_named(data, options, message):
    with pytest.raises(cp.InputError, match=message):
        cp.agreement(data, **options)


def test_the_command_needs_no_jax(tmp_path, capsys):
    simulated([0.9, 0.8])[0].to_csv(path := tmp_path / "answers.csv", index=False)
    assert main(["agreement", str(path), "--by", "pair"]) == 0
    assert capsys.readouterr().out.startswith("first,second,items,percent,cohen,low,high")
    program = "import sys, crowdppl.cli as c; assert not c.main() and 'jax' not in sys.modules"
    subprocess.run([sys.executable, "-c", program, "agreement", path], check=True)
