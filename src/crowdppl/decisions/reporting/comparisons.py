"""The report's sections on comparisons."""

from crowdppl.decisions.leaderboard import leaderboard, next_pairs, win_chances
from crowdppl.decisions.reporting.wording import SHOWN_ROWS, Section, records
from crowdppl.decisions.workers.audit import CERTAINTY, audit
from crowdppl.results.fit import Fit

SHOWN_ITEMS, SHOWN_JUDGES, SHOWN_RIVALS = 100, 30, 8


def ranking(fit: Fit) -> Section:
    board = leaderboard(fit, elo=True).dropna(subset="score")
    has_parts, has_draws = "part" in board, "low" in board
    shown = board.head(SHOWN_ITEMS)
    ends = shown.filter(["score", "low", "high"]).to_numpy()
    places = (ends - ends.min()) / ((ends.max() - ends.min()) or 1)
    leaders = board.index[board["part"] == 1] if has_parts else board.index
    first = f"that {leaders[0]!s:.60} ranks first" + " in the largest part" * has_parts
    return {
        "rows": records(shown.assign(places=places.tolist()), SHOWN_ITEMS),
        "total": len(board),
        "has_parts": has_parts,
        "has_draws": has_draws,
        "chances": win_chances(fit, leaders[:SHOWN_RIVALS]),
        "tiles": [(f"{board['p_best'].iloc[0]:.0%}", f"chance {first}")] if has_draws else [],
    }


def judges(fit: Fit) -> Section | None:
    if fit.data.is_anonymous:
        return None
    verdicts = audit(fit)["verdict"]
    is_flagged = ~verdicts.isin(["sound", "unclear"])
    table = fit.workers.assign(verdict=verdicts, is_flagged=is_flagged)
    table = table.sort_values(["is_flagged", "labels"], ascending=False, kind="stable")
    traits = [x for x in table if f"{x}_low" in table]
    return {
        "rows": records(table, SHOWN_JUDGES),
        "traits": traits,
        "certainty": CERTAINTY,
        "tiles": [(f"{is_flagged.sum():,}", f"of {len(table):,} judges flagged")],
    }


def advice(fit: Fit) -> Section:
    pairs = next_pairs(fit)
    return {"rows": records(pairs, SHOWN_ROWS), "votes": pairs["votes"].sum(), "total": len(pairs)}
