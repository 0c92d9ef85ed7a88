"""Every command and its options. This imports nothing heavy, so that help is quick."""

import csv
from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from typing import Any, NoReturn

from crowdppl.errors import InputError


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "expected one argument" in message:
            message += " (write a value that starts with - as --option=-1,0)"
        raise InputError(f"{message}. See '{self.prog} --help'.")


class Version(Action):
    def __call__(self, parser: ArgumentParser, *_: Any, **__: Any) -> NoReturn:
        from importlib.metadata import version

        print(f"crowdppl {version('crowdppl')}")
        parser.exit()


def build_parser() -> Parser:
    parser = Parser(prog="crowdppl", description="Turn noisy votes into labels with probabilities.")
    parser.add_argument("--version", action=Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)

    commands.add_parser("inspect", parents=[reading_arguments()], help="show how a file is read")
    fit = commands.add_parser("fit", parents=[data_arguments()], help="infer each item's label")
    fit.add_argument("--model", metavar="NAME", help="a name from 'crowdppl models'")
    fit.add_argument("--method", metavar="NAME", help="one of that model's methods")
    fit.add_argument("--workers", metavar="FILE", help="also write each worker's accuracy as CSV")
    fit.add_argument("--save", metavar="FILE", help="also save the fit, for cp.load")
    fit.add_argument("--init", metavar="FILE", help="start from a fit that --save wrote")
    fit.add_argument(
        "--changes",
        metavar="FILE",
        help="also write the labels that differ from --init's, or else from the crowd's alone",
    )
    fit.add_argument("--diagnose", action="store_true", help="also print findings and remedies")
    fit.add_argument(
        "--correlation", metavar="FILE", help="also write the tags' correlation as CSV"
    )
    fit.add_argument("--coco", metavar="FILE", help="also write the boxes or masks as COCO JSON")
    fit.add_argument(
        "--tune-threshold", action="store_true", help="cut tags where the gold suggests"
    )
    engine = fit.add_argument_group("engine")
    engine.add_argument("--max-iter", type=int, metavar="N", help="most sweeps of an optimiser")
    engine.add_argument("--tol", type=float, help="its tolerance; 0 runs every sweep")
    engine.add_argument("--draws", type=int, metavar="N", help="draws a chain of a sampler")
    engine.add_argument("--warmup", type=int, metavar="N", help="steps a chain before them")
    engine.add_argument("--chains", type=int, metavar="N", help="number of chains")
    _add_fit_share(commands)

    compare = commands.add_parser(
        "compare", parents=[data_arguments()], help="rank models by how they predict answers"
    )
    compare.add_argument(
        "--models",
        "--model",
        type=listed,
        nargs="+",
        action="extend",
        metavar="NAME[:METHOD]",
        help="the models to compare (default: the default model and two others)",
    )
    compare.add_argument(
        "--unit",
        metavar="NAME",
        help="what to hold out: answer, item, worker, or a kept column or one that names the items",
    )
    compare.add_argument(
        "--folds", type=int, metavar="N", help="refit on this many folds (default: 5 where needed)"
    )
    predict = commands.add_parser("predict", help="label new items with a saved fit")
    predict.add_argument("saved", metavar="FIT", help="a file that 'fit --save' wrote")
    predict.add_argument(
        "file", nargs="+", metavar="FILE", help="new answers, or new items' features"
    )
    predict.add_argument("--features", metavar="FILE", help="features, beside new answers")
    predict.add_argument("--out", metavar="FILE", help="write here, not to standard output")
    _add_measures(commands)
    _add_decisions(commands)
    commands.add_parser("models", help="list the models and their methods")
    return parser


def _add_fit_share(commands: Any) -> None:
    parser = commands.add_parser("fit-share", help="fit a Parquet data set as one of several hosts")
    add = parser.add_argument
    add("file", metavar="DATA", help="a Parquet file or folder that every host sees")
    add("--out", required=True, metavar="FOLDER", help="a new one, for a Parquet part a host")
    add("--workers", metavar="FILE", help="the first host also writes each worker's accuracy")
    add("--hosts", type=int, default=1, metavar="N", help="how many there are (default: 1)")
    add("--rank", type=int, metavar="N", help="which of them this is, counted from 0")
    add("--coordinator", metavar="ADDRESS:PORT", help="where the host with rank 0 listens")
    add = parser.add_argument_group("as for 'crowdppl fit'").add_argument
    for name in ("item", "worker", "label"):
        add(f"--{name}", metavar="COLUMN")
    add("--gold", metavar="FILE")
    add("--classes", type=listed, metavar="A,B,C")
    add("--ordered", action=BooleanOptionalAction)
    add("--abstain", type=listed, metavar="A,B")
    add("--repeats", choices=["share", "keep", "last"])
    add("--map", type=mapped, action="append", metavar="FROM=TO")
    add("--unknown", choices=["error", "drop", "keep"])
    add("--model", metavar="NAME")
    add("--method", metavar="NAME")
    add("--seed", type=int)
    add("--max-iter", type=int, metavar="N")
    add("--tol", type=float)


def _add_coverage(parser: ArgumentParser, default: float = 0.9) -> None:
    purpose = f"the interval's (default: {default})"
    parser.add_argument("--coverage", type=float, metavar="P", help=purpose)


def _add_measures(commands: Any) -> None:
    """The commands that compare answers without a model."""
    agreement = commands.add_parser(
        "agreement", parents=[data_arguments()], help="measure how far the workers agree"
    )
    agreement.add_argument("--by", choices=["class", "pair"], help="class or tag; pair of workers")
    test = commands.add_parser(
        "stand-in", parents=[data_arguments()], help="test whether a worker can replace another"
    )
    test.add_argument("--test", nargs="+", required=True, metavar="WORKER", help="whom to test")
    test.add_argument("--against", nargs="+", metavar="WORKER", help="(default: all the others)")
    test.add_argument("--margin", type=float, help="the acceptable loss of kappa (default: 0.05)")
    for parser in (agreement, test):
        parser.add_argument(
            "--weights", choices=["linear", "quadratic", "ordinal"], help="credit for near grades"
        )
    _add_coverage(agreement)
    _add_coverage(test, 0.95)


def _add_decisions(commands: Any) -> None:
    """Add them to a parser's subcommands. Options that are left out keep Python's defaults."""

    def command(name: str, purpose: str) -> ArgumentParser:
        parser = commands.add_parser(
            name, parents=[data_arguments()], help=purpose, conflict_handler="resolve"
        )
        parser.add_argument("--model", metavar="NAME", help="a name from 'crowdppl models'")
        parser.add_argument("--method", metavar="NAME", help="one of that model's methods")
        parser.add_argument("--load", action="store_true", help="FILE is what 'fit --save' wrote")
        return parser

    explain = command("explain", "show each answer's weight in an item's label")
    explain.add_argument(
        "--items", nargs="+", metavar="NAME", help="the items (default: the 10 least certain)"
    )

    review = command("review", "list the labels that need a second look")
    review.add_argument("--below", type=float, metavar="P", help="this confidence (default: 0.8)")

    audit = command("audit", "find spammers, adversaries, biased workers and copies")
    audit.add_argument(
        "--certainty", type=float, metavar="P", help="needed for a verdict (default: 0.9)"
    )

    command("drift", "find the workers who changed during the job, by --time")

    quality = command("quality", "say who meets a quality bar, and how surely")
    quality.add_argument("--bar", type=float, metavar="P", help="the bar (default: 0.8)")
    quality.add_argument("--of", choices=["accuracy", "mean_recall"], help="(default: accuracy)")
    quality.add_argument(
        "--certainty", type=float, metavar="P", help="needed for a verdict (default: 0.9)"
    )

    classes = command("classes", "give recall and precision by class or tag")
    classes.add_argument("--by", choices=["worker"], help="of each worker's answers")

    decide = command("decide", "choose labels by cost, and say which to accept unseen")
    decide.add_argument(
        "--precision",
        type=amount,
        action="append",
        metavar="[CLASS=]P",
        help="of each class's accepted labels (default: 0.95); or of one, and may be repeated",
    )
    decide.add_argument(
        "--cost",
        type=amount,
        action="append",
        metavar="CLASS=COST",
        help="of missing that class or tag, where other mistakes cost 1; may be repeated",
    )
    decide.add_argument("--review-cost", type=float, metavar="COST", help="of checking a label")

    plan = command("plan", "from a pilot, find the answers an item that a target accuracy needs")
    plan.add_argument("--accuracy", type=float, metavar="P", help="the target (default: 0.95)")
    plan.add_argument("--items", type=int, metavar="N", help="in the job (default: the pilot's)")
    plan.add_argument("--price", type=float, help="of one answer (default: 1)")
    plan.add_argument("--most", type=int, metavar="N", help="answers an item (default: 15)")

    board = command("leaderboard", "rank compared items, with intervals")
    board.add_argument("--elo", action="store_true", help="give the scores as Elo points")
    board.add_argument("--coverage", type=float, metavar="P", help="the intervals' (default: 0.9)")
    board.add_argument(
        "--chances",
        choices=["vote", "score"],
        help="instead, each leading item's chance to beat each other in a vote, or in score",
    )

    ask = command("next", "say what to label next, by whom, and whether it pays")
    ask.add_argument("-n", type=int, metavar="N", help="most answers to ask for (default: 100)")
    ask.add_argument("--by", choices=["gain", "information"], help="the ranking (default: gain)")
    ask.add_argument("--among", nargs="+", metavar="WORKER", help="ask only these workers")
    ask.add_argument(
        "--per-worker", type=int, metavar="N", help="most from one worker (default: a tenth)"
    )
    ask.add_argument(
        "--min-gain",
        type=float,
        metavar="P",
        help="an answer's price over that of a wrong label (default: 0.01)",
    )

    shares = command("shares", "estimate each class's share of the items, with an interval")
    contrasts = command("contrasts", "estimate the differences between groups of items")
    gold = command("gold", "pick the items that should get a gold label")
    for parser in (shares, contrasts, gold):
        parser.add_argument(
            "--by", metavar="COLUMN", required=parser is contrasts, help="each item's group"
        )
        parser.add_argument("--groups", metavar="FILE", help="a table by item with such columns")
        parser.add_argument("--of", choices=["shares", "mean"], help="'mean' is the mean grade")
        _add_coverage(parser)
    shares.add_argument(
        "--population", action="store_true", help="of all the items that these are a sample of"
    )
    contrasts.add_argument("--within", metavar="COLUMN", help="what pairs items, such as a prompt")
    contrasts.add_argument(
        "--population", action=BooleanOptionalAction, help="of all such items (default), or these"
    )
    gold.add_argument("-n", type=int, metavar="N", help="how many to pick")
    gold.add_argument("--width", type=float, help="or as many as an interval this wide needs")

    report = command("report", "write one HTML page on the labels and the workers")
    report.add_argument("--out", metavar="FILE", required=True, help="the page to write")
    report.add_argument("--by", metavar="COLUMN", help="each item's group, to compare")
    report.add_argument("--within", metavar="COLUMN", help="what pairs items, such as a prompt")
    report.add_argument("--groups", metavar="FILE", help="a table by item with such columns")
    report.add_argument("--title", metavar="TEXT", help="its heading")


def listed(text: str) -> list[str]:
    """Names between commas. One that has a comma goes in quotation marks."""
    return [part.strip() for part in next(csv.reader([text], skipinitialspace=True))]


def mapped(text: str) -> tuple[str, str | None]:
    old, sign, new = text.rpartition("=")
    if not (sign and old.strip()):
        raise ArgumentTypeError(f"write FROM=TO, or FROM= to drop that label, not {text!r}")
    return old.strip(), new.strip() or None


def _add_regions(group: Any) -> None:
    group.add_argument("--boxes", action="store_const", const=[], help="the answers are boxes")
    group.add_argument("--masks", action="store_const", const=[], help="they are masks or polygons")
    group.add_argument("--size", type=listed, metavar="HEIGHT,WIDTH", help="of the masks' images")


def _add_spans(group: Any) -> None:
    group.add_argument("--spans", action="store_const", const=[], help="the answers are spans")
    for name, holds in {
        "start": "where a span starts",
        "end": "where it ends, which is excluded",
        "position": "the token of a BIO tag",
        "text": "the item's text, or beside BIO tags the token",
    }.items():
        group.add_argument(f"--{name}", metavar="COLUMN", help=holds)
    group.add_argument("--documents", metavar="FILE", help="the texts, with columns item and text")
    group.add_argument("--types", type=listed, metavar="A,B", help="read only these labels")
    group.add_argument(
        "--overlaps", choices=["error", "longest"], help="among a worker's spans (default: error)"
    )


def _add_ratings(group: Any) -> None:
    group.add_argument("--ratings", action="store_const", const=[], help="the answers are numbers")
    group.add_argument(
        "--rating",
        type=listed,
        action="extend",
        metavar="COLUMN",
        help="their column, or one for each criterion",
    )
    group.add_argument("--criterion", metavar="COLUMN", help="what each row rates, of several")
    group.add_argument("--scale", type=listed, metavar="LOW,HIGH", help="the ends of the scale")
    group.add_argument(
        "--log",
        action=BooleanOptionalAction,
        help="whether errors are in proportion to size (default: judged from the ratings)",
    )


def amount(text: str) -> tuple[str | None, float]:
    name, sign, number = text.rpartition("=")
    return name.strip() if sign else None, float(number)


def reading_arguments() -> Parser:
    parser = Parser(add_help=False)
    parser.add_argument(
        "file",
        nargs="+",
        metavar="FILE",
        help="the answers: CSV, TSV, Excel, Parquet (or a folder of it), JSON Lines or an export; "
        "- is standard input; several are read as one",
    )
    reading = parser.add_argument_group("reading")
    reading.add_argument(
        "--item",
        type=listed,
        action="extend",
        metavar="COLUMN",
        help="the item's column, or several",
    )
    reading.add_argument(
        "--worker",
        metavar="COLUMN",
        help="the worker's column, or 'file', 'folder' or 'sheet' for its name",
    )
    reading.add_argument(
        "--no-worker",
        dest="worker",
        action="store_const",
        const=False,
        help="the workers are unnamed",
    )
    reading.add_argument(
        "--label", metavar="COLUMN", help="the column of answers, or of lists or maps of them"
    )
    reading.add_argument(
        "--header",
        action=BooleanOptionalAction,
        help="without one, the columns are named 1, 2, ...",
    )
    reading.add_argument(
        "--encoding", metavar="NAME", help="of files that are not UTF-8, such as cp1251"
    )
    reading.add_argument(
        "--keep", type=listed, action="extend", metavar="A,B", help="columns to copy to the output"
    )
    reading.add_argument("--time", metavar="COLUMN", help="when each answer was given")
    reading.add_argument("--gold", metavar="FILE", help="known labels, with columns item and label")
    reading.add_argument("--features", metavar="FILE", help="items' features, with a column item")
    reading.add_argument("--classes", type=listed, metavar="A,B,C", help="the classes, in order")
    reading.add_argument(
        "--ordered",
        action=BooleanOptionalAction,
        help="whether the classes are grades (default: judged from the answers)",
    )
    reading.add_argument(
        "--abstain", type=listed, metavar="A,B", help="responses that are never a true class"
    )
    reading.add_argument(
        "--repeats",
        choices=["share", "keep", "last"],
        help="a worker's repeats on an item share a vote (default), each count, or the last does",
    )
    reading.add_argument("--question", metavar="NAME", help="which question, of several; or 'all'")
    reading.add_argument(
        "--wide",
        type=listed,
        nargs="?",
        const=True,
        metavar="A,B,C",
        help="the table has a column a worker, or with --worker an item; these, if listed",
    )
    reading.add_argument("--count", metavar="COLUMN", help="how many rows each row stands for")
    reading.add_argument(
        "--probabilities",
        type=listed,
        metavar="A,B,C",
        help="columns of probabilities, one a class",
    )
    reading.add_argument(
        "--map",
        type=mapped,
        action="append",
        metavar="FROM=TO",
        help="read one label as another, or with FROM= as no answer; may be repeated",
    )
    reading.add_argument(
        "--unknown",
        choices=["error", "drop", "keep"],
        help="for labels outside --classes, or like errors or near-copies (default: error)",
    )
    tags = parser.add_argument_group("tags (a table with a tag or tags column needs none of these)")
    tags.add_argument(
        "--tags",
        type=listed,
        nargs="?",
        const=[],
        metavar="A,B,C",
        help="the table holds tags; these, if listed",
    )
    tags.add_argument("--tag", metavar="COLUMN", help="the column that names or lists tags")
    tags.add_argument("--value", metavar="COLUMN", help="the 0/1 column that says if a tag applies")
    tags.add_argument("--separator", metavar="MARK", help="what separates the tags in a cell")
    tags.add_argument("--seen", metavar="FILE", help="who saw which item; or 'all', or 'ticked'")
    _add_spans(parser.add_argument_group("spans: offsets, BIO tags, CoNLL files or an export"))
    _add_regions(parser.add_argument_group("regions: drawn on images"))
    _add_ratings(parser.add_argument_group("ratings: numbers on any scale"))
    rows = parser.add_argument_group("a row an item, with features (.mat and .npz need neither)")
    rows.add_argument(
        "--candidates",
        type=listed,
        nargs="?",
        const=[],
        metavar="COLUMN",
        help="the table holds candidate sets: in this column, or these 0/1 columns",
    )
    rows.add_argument(
        "--distribution",
        type=listed,
        nargs="?",
        const=[],
        metavar="A,B,C",
        help="the table holds label distributions or vote counts, in these columns",
    )
    texts = parser.add_argument_group("texts: transcriptions, translations and other free text")
    texts.add_argument("--texts", action="store_const", const=[], help="the answers are texts")
    texts.add_argument("--answer", metavar="COLUMN", help="their column, or an export's question")
    _add_comparisons(parser.add_argument_group("comparisons (usual headings need none of these)"))
    return parser


def _add_comparisons(group: Any) -> None:
    group.add_argument(
        "--comparisons",
        action="store_const",
        const=[],
        help="the table holds votes on pairs, rankings or best-worst choices",
    )
    for name, holds in {
        "left": "the item on the left",
        "right": "the item on the right",
        "winner": "the better item, its side, or a tie",
        "prompt": "what both items answered",
        "ranking": "the same for the rows of one ranking, or a list of it",
    }.items():
        group.add_argument(f"--{name}", metavar="COLUMN", help=holds)
    group.add_argument(
        "--covariates",
        type=listed,
        action="extend",
        metavar="A,B",
        help="styles to set apart from the scores; 'length' is left_length and right_length",
    )


def data_arguments() -> Parser:
    parser = Parser(add_help=False, parents=[reading_arguments()])
    parser.add_argument("--seed", type=int, default=0, help="fixes every random choice")
    parser.add_argument(
        "--out",
        metavar="FILE",
        help="write here, not to standard output: .csv, .tsv, .xlsx, .parquet or .jsonl, and .gz",
    )
    return parser
