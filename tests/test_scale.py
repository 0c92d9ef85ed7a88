"""Shards, many classes, long sums, devices and hosts."""

import errno
import socket
import subprocess
import sys

import host
import jax
import numpy as np
import pandas as pd
import pytest
from designs.single_labels import job
from helpers import accuracy, simulated, table

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.inference.conjugate import engines, layout, pooling, updates
from crowdppl.inference.conjugate.passes import Items
from crowdppl.io import writing
from crowdppl.numerics import kernels


@pytest.fixture
def many_shards(monkeypatch):
    monkeypatch.setattr(layout, "SMALL_ANSWERS", 0)
    monkeypatch.setattr(layout, "SHARD_ENTRIES", 2**10)
    monkeypatch.setattr(layout, "FEW_ITEMS", 16)
    for engine in pooling, updates:
        monkeypatch.setattr(engine, "MOST_UNCOMPILED", 0)


def keep_scores(shard, scores, old, context):
    return Items(scores, old, scores[:, :1], old[:, :1])


def score_and_count(crowd, tables, beliefs):
    scores, totals = crowd.visit(keep_scores, crowd.split(beliefs), tables, ())
    return crowd.join(scores), jax.device_get(totals)


@pytest.mark.parametrize("form", ["small", "tight", "shards", "coins"])
def test_kernels_equal_dense_sums(form, request, monkeypatch):
    if form in {"shards", "coins"}:
        request.getfixturevalue("many_shards")
    monkeypatch.setattr(layout, "LONGEST_SUM", 16)
    rng, lengths = np.random.default_rng(0), [1, 3, 900, 2, 17, *[5] * 400, 6, 4]
    rows = [(i, rng.integers(40), rng.integers(3)) for i, n in enumerate(lengths) for _ in range(n)]
    data = cp.read(table(rows), repeats="keep" if form == "tight" else "share")
    crowd = layout.lay_out(data, 3, tight=form == "tight", coins=form == "coins")
    assert (len(crowd.shards) > 2) == (form in {"shards", "coins"})
    dense = np.zeros((data.n_items, len(crowd.is_worker), 3))
    np.add.at(dense, (data.item, data.worker, data.label), data.weight)
    tables, beliefs = rng.normal(size=crowd.table_shape).astype("f4"), rng.random((len(dense), 3))
    scores, totals = score_and_count(crowd, tables, beliefs)
    counts = np.einsum("iwr,is->wsr", dense, beliefs)
    if form == "coins":
        tables = np.where(np.eye(3), tables[:, :1], tables[:, 1:])
        right = counts.trace(axis1=1, axis2=2)
        counts = np.stack([right, counts.sum(axis=(1, 2)) - right], axis=1)[..., None]
    np.testing.assert_allclose(scores, np.einsum("iwr,wsr->is", dense, tables), atol=1e-3)
    np.testing.assert_allclose(totals.counts, counts, atol=1e-3)
    np.testing.assert_allclose(totals.states, beliefs.sum(axis=0), rtol=1e-5)
    assert totals.log_likelihood == pytest.approx(scores[:, 0].sum(), abs=0.01)
    assert totals.largest_change == pytest.approx(beliefs[:, 0].max())


def test_one_wide_item_does_not_pad_the_others():
    rows = [(i, w, 0) for i in range(20_000) for w in range(3)] + [(-1, w, 1) for w in range(3000)]
    data = cp.read(table(rows))
    (shard,) = layout.lay_out(data, 2, tight=True).shards
    assert sum(block.cells.size for block in shard.blocks) < 1.3 * data.n_answers


def test_sums_stay_right_for_a_worker_with_a_million_answers():
    size = 1_000_000
    data = cp.read(pd.DataFrame({"item": np.arange(size), "worker": 0, "label": 0}), classes=[0, 1])
    crowd, beliefs = layout.lay_out(data, 2), np.tile([0.9, 0.1], (size, 1))
    _, totals = score_and_count(crowd, np.zeros(crowd.table_shape, "f4"), beliefs)
    assert np.cumsum(beliefs[:, 1], dtype="f4")[-1] > 1.005 * size / 10  # what one long sum gives
    np.testing.assert_allclose(totals.counts[0, :, 0], beliefs.sum(axis=0), rtol=1e-4)
    np.testing.assert_allclose(totals.states, beliefs.sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "method"),
    [
        pytest.param("dawid-skene", "gibbs", marks=pytest.mark.slow),
        ("calibrated", None),
        ("bwa", None),
    ],
)
def test_shards_change_no_result(name, method, request):
    data = cp.read(simulated([0.9, 0.8, 0.7, 0.6, 0.5], 600, "abc", per_item=3)[0])
    whole = cp.fit(data, name, method=method, **host.OPTIONS.get(method, {}))
    request.getfixturevalue("many_shards")
    parts = cp.fit(data, name, method=method, **host.OPTIONS.get(method, {}))
    np.testing.assert_allclose(parts.probabilities, whole.probabilities, atol=1e-4)


@pytest.mark.parametrize(
    ("name", "ordered"),
    [("dawid-skene", False), pytest.param("calibrated", True, marks=pytest.mark.slow)],
)
def test_numpy_and_compiled_passes_agree(name, ordered, request):
    frame, truth = simulated([0.9, 0.8, 0.7, 0.6, 0.5], 600, "abc", per_item=3)
    frame.loc[::17, "label"] = "skip"
    data = cp.read(frame, gold=truth[:30], abstain="skip", classes=[*"abc"], ordered=ordered)
    data = data.hold_out(np.arange(data.n_answers) % 100 < 7)  # some items lose all their answers
    in_numpy = cp.fit(data, name, max_iter=10, tol=0)
    request.getfixturevalue("many_shards")
    compiled = cp.fit(data, name, max_iter=10, tol=0)
    assert not in_numpy.probabilities.equals(compiled.probabilities)
    np.testing.assert_allclose(compiled.probabilities, in_numpy.probabilities, atol=1e-4)
    np.testing.assert_allclose(compiled.objective, in_numpy.objective, rtol=1e-4)


def test_coins_equal_whole_tables(monkeypatch):
    frame, truth = simulated([0.9, 0.8, 0.7, 0.4], 300, range(10), per_item=3)
    data, new = cp.read(frame, gold=truth[:9]), table([("a", "w00", 3), ("a", "new", 4)])
    coins = cp.fit(data, "one-coin", method="em")
    monkeypatch.setattr(engines, "FEWEST_CLASSES_FOR_COINS", 11)
    whole = cp.fit(data, "one-coin", method="em")
    assert [kernels.are_coins(x.posterior.tables["log_confusion"]) for x in (coins, whole)] == [
        1,
        0,
    ]
    np.testing.assert_allclose(coins.probabilities, whole.probabilities, atol=1e-4)
    np.testing.assert_allclose(coins.objective, whole.objective, rtol=1e-5)
    np.testing.assert_allclose(coins.predict(new), whole.predict(new), atol=1e-4)


def test_the_default_takes_a_thousand_classes(tmp_path):
    rng = np.random.default_rng(0)
    truth, ability = np.arange(3000) % 1000, rng.uniform(0.2, 0.9, 400)
    item = np.arange(3000).repeat(4)
    worker = (rng.integers(400, size=3000)[item] + 37 * (np.arange(12_000) % 4)) % 400
    wrong = (truth[item] + rng.integers(1, 1000, 12_000)) % 1000
    label = np.where(rng.random(12_000) < ability[worker], truth[item], wrong)
    data = cp.read(pd.DataFrame({"item": item, "worker": worker, "label": label}))
    fit, truth = cp.fit(data), pd.Series(truth)
    assert fit.model.name == "calibrated-one-coin"
    assert accuracy(fit, truth) > accuracy(cp.fit(data, "majority-vote"), truth)
    assert fit.probabilities.max(axis=1).mean() == pytest.approx(accuracy(fit, truth), abs=0.05)
    covered = fit.workers.eval("accuracy_low < @ability < accuracy_high")
    assert 0.8 < covered.mean() < 0.97
    assert "one ability" in str(fit.diagnose())
    fit.save(tmp_path / "fit.nc")
    new = table([("new", 0, 7), ("new", -1, 7)])
    assert cp.load(tmp_path / "fit.nc").predict(new).equals(fit.predict(new))
    with pytest.raises(cp.InputError, match="past the limit"):
        _ = fit.confusion


def _design(name, classes=3):
    data, truth = job(name, 601, classes, seed=1)
    return data.to_frame(), truth


def _copied(frame, truth):
    """With a copy of one worker, and varying repeats, on the first host's items only."""
    early = frame[frame["item"] < 250]
    repeats = early[early["worker"] == 1].assign(label=lambda x: np.roll(x["label"], 1))[::3]
    return pd.concat([frame, early[early["worker"] == 0].assign(worker=99), repeats]), truth


# By name: the table and its truth, the items with gold, the model, and what the fit must find.
JOBS = {
    "gold": (lambda: _design("lure"), range(0, 600, 9), None, "Gold corrected"),
    "gold on one host": (lambda: _design("crowd"), range(40), None, "Gold corrected"),
    "unfair gold": (lambda: _design("sorted_runs"), range(60), None, "correct no item"),
    "queues": (lambda: _design("sorted_teams"), [], None, "different mixes"),
    "referee": (lambda: _design("adjudicator"), [], None, "only where others disagree"),
    "copies": (lambda: _copied(*_design("panel")), [], None, "are correlated"),
    "mere guesses": (lambda: _design("hard_items", 6), [], None, "scatter as guesses"),
    "copied coins": (lambda: _copied(*_design("panel")), [], "calibrated-one-coin", "correlated"),
    "lone": (lambda: _design("lone_labels"), [], None, ""),
    "grades": (lambda: _design("lenient_grades"), [], None, "taken for grades"),
    "rules": (lambda: _design("rules_without_silence"), [], None, "rules of one class"),
    "coins": (lambda: _design("weak_classifiers"), range(30), "calibrated-one-coin", "one ability"),
}


def on_two_hosts(command):
    """Run `command(port, rank)` twice on loopback. Return the exit statuses and the messages."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    processes = [
        subprocess.Popen([sys.executable, *command(port, rank)], stderr=subprocess.PIPE, text=True)
        for rank in "01"
    ]
    try:
        messages = [process.communicate(timeout=300)[1] for process in processes]
    finally:
        for process in processes:
            process.kill()
    return [process.returncode for process in processes], messages


@pytest.fixture(scope="module")
def two_hosts(tmp_path_factory):
    """The whole data, each host's results, and how the first ended when the second was lost."""
    folder = tmp_path_factory.mktemp("hosts")
    frame, truth = simulated([0.9, 0.8, 0.7, 0.6, 0.5], 1200, "bcd", per_item=3)
    # A worker and a class that only one host sees, and gold that only the other has.
    frame = pd.concat([frame.replace({"label": {"d": "b"}}), table([("i1199", "late", "a")])])
    gold = truth[:20].replace("d", "b")
    frame.sample(frac=1, random_state=0).to_parquet(folder / "answers.parquet", index=False)
    gold.to_pickle(folder / "gold.pkl")
    jobs = {}
    for name, (make, known, model, _) in JOBS.items():
        answers, labels = make()
        answers.to_parquet(folder / f"{name}.parquet", index=False)
        jobs[name] = model, {"gold": labels[list(known)] if known else None}
    pd.to_pickle(jobs, folder / "jobs.pkl")
    statuses, messages = on_two_hosts(lambda port, rank: [host.__file__, port, rank, folder])
    assert (folder / "1.pkl").exists(), messages
    results = [pd.read_pickle(folder / f"{rank}.pkl") for rank in "01"]
    return cp.read(frame, gold=gold), results, (statuses[0], messages[0])


@pytest.mark.slow
@pytest.mark.parametrize("method", host.OPTIONS)
def test_two_hosts_of_two_devices_give_the_result_of_one_process(method, two_hosts):
    data, results, _ = two_hosts
    alone = cp.fit(data, "dawid-skene", method=method, **host.OPTIONS[method])
    parts, confusions = zip(*(result[method] for result in results), strict=True)
    assert [len(result["devices"]) for result in results] == [2, 2]
    assert min(map(len, parts)) > 400
    pd.testing.assert_frame_equal(pd.concat(parts), alone.probabilities, atol=1e-4)
    np.testing.assert_array_equal(*confusions)
    np.testing.assert_allclose(confusions[0], alone.parameters["confusion"], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("name", JOBS)
def test_the_default_over_two_hosts_is_that_of_one_process(name, two_hosts, monkeypatch):
    host.sample_less(monkeypatch.setattr)
    make, known, model, finding = JOBS[name]
    answers, truth = make()
    alone = cp.fit(cp.read(answers, gold=truth[list(known)] if known else None), model)
    assert finding in " ".join(alone.model.findings(alone.posterior, alone.data))
    parts, workers = zip(*(result[name] for result in two_hosts[1]), strict=True)
    assert min(map(len, parts)) > 100
    pd.testing.assert_frame_equal(pd.concat(parts), alone.probabilities, atol=1e-3)
    for own in workers:
        expected = alone.workers.drop(columns="labels")
        pd.testing.assert_frame_equal(own.drop(columns="labels"), expected, atol=1e-3)


@pytest.fixture
def parquet_job(tmp_path):
    """The arguments of `fit-share`, and the fit that it must write."""
    frame, truth = simulated([0.9, 0.8, 0.7, 0.6, 0.5], 300, "abc", per_item=3)
    frame.to_parquet(tmp_path / "answers.parquet")
    cp.write(truth[:30].rename("label").rename_axis("item"), tmp_path / "gold.csv")
    paths = {"--gold": "gold.csv", "--workers": "workers.csv", "--out": "labels"}
    options = [f"{option}={tmp_path / name}" for option, name in paths.items()]
    alone = cp.fit(cp.read(frame, gold=truth[:30]))
    return ["fit-share", str(tmp_path / "answers.parquet"), *options], alone


@pytest.mark.parametrize("n_hosts", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_the_command_writes_a_part_a_host(n_hosts, parquet_job, tmp_path):
    arguments, alone = parquet_job
    if n_hosts == 1:
        assert main(arguments) == 0
    else:
        command = ["-m", "crowdppl", *arguments, "--hosts=2"]
        statuses, messages = on_two_hosts(
            lambda port, rank: [*command, f"--coordinator=127.0.0.1:{port}", f"--rank={rank}"]
        )
        assert statuses == [0, 0], messages
    assert len(list((tmp_path / "labels").iterdir())) == n_hosts
    assert not list(tmp_path.glob(".*"))
    written = pd.read_parquet(tmp_path / "labels").set_index("item")
    pd.testing.assert_frame_equal(written, alone.to_frame(), atol=1e-3)
    workers = pd.read_csv(tmp_path / "workers.csv", index_col="worker")
    pd.testing.assert_frame_equal(workers, alone.workers, atol=1e-3)


def test_the_command_spoils_nothing(parquet_job, tmp_path, monkeypatch, capfd):
    arguments, _ = parquet_job
    before = set(tmp_path.iterdir())
    for mistake, message in {
        f"--out={tmp_path}": "name a new folder",
        "--hosts=2": "its own --rank",
        "--rank=1": "number of --hosts",
    }.items():
        assert main([*arguments, mistake]) == 2
        assert message in capfd.readouterr().err

    def fill_the_disk(table, file):
        file.write(b"PAR1")
        raise OSError(errno.ENOSPC, "No space left")

    monkeypatch.setitem(writing.WRITERS, ".parquet", fill_the_disk)
    assert main(arguments) == 2
    assert "No space" in capfd.readouterr().err
    assert set(tmp_path.iterdir()) == before


@pytest.mark.slow
def test_hosts_refuse_together_and_fail_when_one_is_lost(two_hosts):
    _, results, (status, message) = two_hosts
    engine, others_label, refit = results[0]["refusals"]
    assert "cannot run over several hosts" in engine
    assert others_label.startswith("Host 1: ")
    assert "only a share" in refit
    assert status == 2
    assert "Lost touch with another host" in message
