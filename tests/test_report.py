"""The report, as a browser shows it."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import CASES, ROOT, simulated, table
from playwright.sync_api import sync_playwright

import crowdppl as cp
from crowdppl.cli import main
from crowdppl.decisions.reporting import crowd as workers_section

CLASSES = ["<b>bold</b>", "$5 to $10", "猫 & 狗"]
WORKERS = ["</script><img src=x>", "$x^2$", "王小明", "<!--{{ 1 + 1 }}", 'O\'Hara  "Jo"']
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET)


@pytest.fixture
def opened(browser, tmp_path):
    """Show a fit's report. It must ask for nothing more, and leave the console empty."""
    page, path, heard = browser.new_page(), tmp_path / "report.html", []
    page.on("request", lambda request: heard.append(request.url))
    page.on("console", lambda message: heard.append(message.text))
    page.on("pageerror", lambda error: heard.append(error))

    def show(fit, **options):
        cp.report(fit, path, **options)
        page.goto(path.as_uri())
        return page

    yield show
    page.close()
    assert set(heard) == {path.as_uri()}


def column(page, number):
    return page.locator(f"#worker-table td:nth-child({number})").all_inner_texts()


def test_names_show_as_typed_in_tables_and_plots(opened):
    frame, _ = simulated([0.9, 0.8, 0.8, 0.7, 0.6], items=150, classes=CLASSES)
    frame["worker"] = frame["worker"].map(lambda name: WORKERS[int(name[1:])])
    frame["item"] = "<i>" + frame["item"] + "号"
    fit = cp.fit(pd.concat([frame, frame[:3]]))
    page = opened(fit, title="<u>五月</u> $1")
    assert page.title() == page.inner_text("h1") == "<u>五月</u> $1"
    assert set(column(page, 1)) == set(page.locator("circle").all_text_contents()) == set(WORKERS)
    for names in (".shares .name", ".matrix .name"):
        assert set(page.locator(names).all_inner_texts()) == set(CLASSES)
    assert set(WORKERS) < set(page.locator(".card .name").all_inner_texts())
    assert page.locator("#doubt td").first.inner_text() == cp.review(fit).index[0]
    assert page.locator("img, u").count() == 0
    assert "3 repeated answers" in page.inner_text("#data")


def test_the_workers_sort_turn_pages_and_are_found(opened):
    frame, _ = simulated([0.1, *np.linspace(0.7, 0.95, 39)], items=800, per_item=5)
    fit = cp.fit(frame)
    page, workers = opened(fit), fit.workers
    assert (column(page, 1)[0], column(page, 4)[0]) == ("w00", "adversary")
    page.get_by_role("button", name="Answers").click()
    assert list(map(int, column(page, 2))) == sorted(workers["labels"])[:15]
    page.get_by_role("button", name="Answers").click()
    page.get_by_role("button", name="Next").click()
    assert list(map(int, column(page, 2))) == sorted(workers["labels"], reverse=True)[15:30]
    page.get_by_role("button", name="Worker").click()
    assert column(page, 1) == workers.index[:15].tolist()
    page.fill("#search", "W39")
    assert column(page, 3) == [f"{workers.loc['w39', 'accuracy']:.1%}"]


@pytest.mark.slow
def test_the_search_puts_an_exact_match_first_and_survives_back_and_print(opened):
    frame, _ = simulated([0.85] * 40, items=400, per_item=5)
    frame["worker"] = frame["worker"].str[1:].astype(int)
    frame = frame[(frame["worker"] != 3) | (frame.index % 2 == 0)]
    page = opened(cp.fit(frame, "majority-vote"))
    page.fill("#search", " 3 ")
    found = column(page, 1)
    assert (found[0], len(found)) == ("3", 13)
    page.goto("about:blank")
    page.go_back()
    assert (column(page, 1), page.input_value("#search")) == (found, " 3 ")
    page.fill("#search", "")
    page.fill("#fewest", "55")
    assert len(column(page, 1)) == np.sum(frame["worker"].value_counts() >= 55)
    page.fill("#fewest", "")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    page.emulate_media(media="print")
    assert (len(column(page, 1)), page.inner_text("#place")) == (40, "Workers 1 to 40 of 40")


def test_tags_have_every_section_and_fit_a_phone(opened):
    fit = cp.fit(cp.read_tags(ROOT / "examples" / "scenes.csv"))
    page = opened(fit)
    assert page.locator(".shares .name").all_inner_texts() == fit.data.tags.tolist()
    assert page.locator("section").count() == 9
    assert page.locator("#accuracy td.name").all_inner_texts() == fit.data.tags.tolist()
    assert page.inner_text("h1") == "Labelling report: scenes.csv"
    doubtful = np.sum(abs(fit.probabilities.to_numpy() - 0.5) < 0.3)
    assert page.locator(".tiles b").all_inner_texts()[1] == str(doubtful)
    assert "True" not in page.inner_text("body")
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    badge = page.locator("#worker-table .badge").first.bounding_box()
    assert badge["x"] + badge["width"] <= 390


def test_the_page_leads_with_what_was_measured_and_counts_the_vote_once(opened):
    pets, truth = (ROOT / "examples" / f"pets{x}.csv" for x in ("", ".truth"))
    assert opened(cp.fit(pets, "majority-vote")).inner_text(".tiles b") == "Not measured"
    fit = cp.fit(cp.read(pets, gold=truth), "majority-vote")
    page, measured = opened(fit), fit.gold_accuracy()["accuracy"].iloc[0]
    lead, _, differ, _ = page.locator(".tiles b").all_inner_texts()
    assert lead == f"{measured:.0%}" != "100%"
    assert int(differ) > 0
    assert f"majority vote on {differ} of 120" in page.inner_text("#diagnosis")


def test_a_doubtful_item_shows_its_text_its_answers_and_their_weights(opened):
    frame, _ = simulated([0.9, 0.8, 0.7], items=150)
    fit = cp.fit(cp.read(frame.assign(text="About " + frame["item"]), keep=["text"]))
    item, row = cp.review(fit).index[0], opened(fit).locator("#doubt tbody tr").first
    answers = cp.explain(fit, item).query("source == 'answer'")
    assert f"About {item}" in row.inner_text()
    assert {f"{x.worker}: {x.answer} {x.weight:+z.1f}" for x in answers.itertuples()} <= set(
        row.locator(".chip").all_inner_texts()
    )


def test_a_verdict_has_its_evidence_and_a_change_its_day(opened):
    frame, _ = simulated([0.9] * 5, items=600)
    frame["day"] = frame["item"].str[1:].astype(int) // 100
    frame.loc[(frame["worker"] == "w03") & (frame["day"] >= 4), "label"] = "no"
    page = opened(cp.fit(cp.read(frame, time="day"), "majority-vote"))
    assert (column(page, 1)[0], column(page, 4)[0]) == ("w03", "spammer")
    assert "for 100% of the items that others call so, and 100% of the rest" in column(page, 7)[0]
    assert page.locator("#drift td").all_inner_texts()[:2] == ["w03", "time 4"]
    assert "w03" not in page.inner_text("#next")


@pytest.mark.slow
def test_groups_are_found_and_compared_in_pairs(opened):
    frame, _ = simulated([0.9] * 3, items=200)
    number = frame.pop("item").str[1:].astype(int)
    frame["prompt"], frame["system"] = number // 2, np.where(number % 2, "new", "old")
    frame.loc[(frame["system"] == "new") & (frame["prompt"] < 60), "label"] = "yes"
    fit = cp.fit(cp.read(frame, item=["prompt", "system"]))
    wanted = cp.contrasts(fit, "system", "prompt").iloc[-1]
    cells = opened(fit).locator("#groups table").last.locator("td").all_inner_texts()
    difference, low, high = (f"{100 * wanted[x]:+.1f}" for x in ("difference", "low", "high"))
    assert cells == ["new minus old", "yes", difference, f"{low} to {high}", "clear"]
    with pytest.raises(cp.InputError, match="sistem"):
        opened(fit, by="sistem")


def test_thin_data_get_what_can_be_said(opened):
    page = opened(cp.fit(CASES / "one_class.csv"))
    assert "one class says nothing about workers" in page.inner_text("#workers")
    assert "100.0%" in page.inner_text("#shares")
    page = opened(cp.fit(table([("x", "ann", "a"), ("y", "ann", "b")]), "majority-vote"))
    assert "too few workers" in page.inner_text(".problem")


def test_a_crowd_too_large_for_the_page_keeps_its_flagged_workers(opened, monkeypatch):
    monkeypatch.setattr(workers_section, "WORKER_BYTES", 200)
    frame, _ = simulated([0.85] * 19 + [0.1], items=300, per_item=5)
    page = opened(cp.fit(frame, "majority-vote"))
    assert column(page, 1)[0] == "w19"
    assert f"room for {len(column(page, 1))} workers" in page.inner_text("#workers")


def test_the_command_writes_the_page_and_never_over_its_input(tmp_path):
    source, out = shutil.copy(ROOT / "examples" / "pets.csv", tmp_path), tmp_path / "report.html"
    assert main(["report", source, "--out", str(out), "--title", "Pets"]) == 0
    assert "<title>Pets</title>" in out.read_text(encoding="utf-8")
    assert main(["report", source]) == main(["report", source, "--out", source]) == 2
    assert (tmp_path / "pets.csv").read_bytes() == (ROOT / "examples" / "pets.csv").read_bytes()
