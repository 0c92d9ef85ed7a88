"""Qualtrics' export, which has a row a respondent, under up to three rows of headings."""

from crowdppl.errors import counted
from crowdppl.io.columns import Frame, Table, find_heading, is_filled, matches
from crowdppl.io.layouts.layout import Layout

RESPONSE = "ResponseId"
BOOKKEEPING = """StartDate EndDate Status IPAddress Progress Finished RecordedDate RecipientLastName
    RecipientFirstName RecipientEmail ExternalReference LocationLatitude LocationLongitude
    DistributionChannel UserLanguage ResponseId PROLIFIC_PID STUDY_ID SESSION_ID"""
# The types of response that are no respondent's, as words and as codes.
NO_RESPONDENTS = [
    "Survey Preview",
    "Survey Test",
    "Spam",
    "Survey Preview Spam",
    "1",
    "2",
    "8",
    "9",
]


def survey(table: Table, layout: Layout, notes: list[str]) -> tuple[Table, Layout]:
    """The respondents' rows, whose columns are items unless the layout names an item."""
    if not (
        matches(table.headings, [RESPONSE])
        and matches(table.headings, ["StartDate", "RecordedDate"])
    ):
        return table, layout
    frame, key = table.whole(), find_heading(table.headings, [RESPONSE])
    frame = frame[is_filled(frame[key]).to_numpy()]
    start = frame.iloc[:2].astype(str)
    are_ids = start[key].str.contains("ImportId").to_numpy()
    n_headers = (are_ids | (start[key].str.casefold() == "response id").to_numpy()).sum()
    frame = frame.iloc[n_headers:]
    if "Status" in frame and (is_test := frame["Status"].astype(str).isin(NO_RESPONDENTS)).any():
        notes.append(
            f"Dropped {counted(is_test.sum(), 'row')} that Qualtrics marks as tests or spam."
        )
        frame = frame[~is_test]
    layout = layout._replace(worker=key if layout.worker is None else layout.worker)
    if (layout.item, layout.label, layout.question) == (None, None, None):
        layout = layout._replace(wide=layout.wide or True)
        own = {*BOOKKEEPING.split(), "Duration (in seconds)"}
        for ids in start[are_ids].to_dict("records"):
            own = {name for name, cell in ids.items() if "QID" not in cell}
        frame = frame[[x for x in frame if x not in own or matches([x], layout.named)]]
    return Frame(frame, table.name), layout
