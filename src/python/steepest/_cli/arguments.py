"""The commands and their arguments."""

import argparse
from typing import Any

from steepest._base.version import version


class _StoreOnce(argparse.Action):
    """Refuses a second value for an option, where argparse would forget the first."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        first = vars(namespace).setdefault("_given", {}).setdefault(self.dest, values)
        if first is not values and first != values:
            raise argparse.ArgumentError(self, f"takes one value, not {first!r} and {values!r}")
        setattr(namespace, self.dest, values)


class _Parser(argparse.ArgumentParser):
    text_option: argparse.Action | None = None

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.register("action", None, _StoreOnce)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        """--text takes several names only if some are left over, so a file's name may follow it."""
        options, rest = super().parse_known_args(args, namespace)
        if not (self.text_option and rest) or any(word.startswith("-") for word in rest):
            return options, rest
        self.text_option.nargs = "+"
        return super().parse_known_args(args, namespace)


class _ShowVersion(argparse.Action):
    """Looks the version up only if it is asked for."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(f"steepest {version()}")
        parser.exit()


def _separator(text: str) -> str:
    if not text:
        raise argparse.ArgumentTypeError("needs at least one character")
    return text


def _add_table_arguments(command: _Parser, default_text: str) -> None:
    add = command.add_argument
    add(
        "reviews",
        metavar="FILE",
        help="CSV, TSV, JSON, .xlsx, Parquet or fastText's lines, each also as .gz; "
        "or a folder of Parquet parts or of classes",
    )
    command.text_option = add(
        "--text",
        nargs=1,
        action="extend",
        metavar="COLUMN",
        help=f"one or more columns of texts; default: {default_text}",
    )
    add(
        "--label-separator",
        type=_separator,
        metavar="MARK",
        help="such as ';', between the labels of a row that may have several or none",
    )
    add("--encoding", default="utf-8-sig", help="of FILE; default: UTF-8")
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a row names the columns; without one, give them by number, from 1",
    )
    add("--skip-bad-rows", action="store_true", help="leave out and count rows that cannot be read")


def _add_target_arguments(command: _Parser, default: str) -> None:
    target = command.add_mutually_exclusive_group()
    target.add_argument("--score", metavar="COLUMN", help=f"numbers or labels; default: {default}")
    target.add_argument("--label", metavar="COLUMN", help="classes, even if they are numbers")


def _add_train_arguments(command: _Parser) -> None:
    add = command.add_argument
    add("-o", "--output", required=True, metavar="MODEL", help="the file to write")
    _add_table_arguments(command, "text")
    _add_target_arguments(command, "score")
    add("--weight", metavar="COLUMN", help="how much each row counts")
    add("--balanced", action="store_true", help="give the classes equal total weights")
    add("--encoder", metavar="NAME", help="a sentence encoder's name on the hub, or its folder")
    add("--alpha", type=float, metavar="A", help="the penalty; default: chosen on held-out rows")
    memory = command.add_mutually_exclusive_group()
    memory.add_argument(
        "--stream",
        action="store_true",
        default=None,
        help="learn in bounded memory, with hashed features; default: past 50 million characters",
    )
    memory.add_argument(
        "--no-stream", dest="stream", action="store_false", default=None, help="learn in memory"
    )
    add("--spool", metavar="FOLDER", help="for a stream's temporary files; default: MODEL's")


def _add_predict_arguments(command: _Parser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL")
    _add_table_arguments(command, "the model's")
    add("-o", "--output", metavar="OUT", help=".csv, .jsonl or .parquet; default: print CSV")
    add("--top", type=int, metavar="K", help="add the K likeliest labels, with their probabilities")


def _add_evaluate_arguments(command: _Parser) -> None:
    command.add_argument("model", metavar="MODEL")
    _add_table_arguments(command, "the model's")
    _add_target_arguments(command, "the model's")
    command.add_argument("--json", action="store_true", help="print the report as JSON")


def _add_explain_arguments(command: _Parser) -> None:
    add = command.add_argument
    add("model", metavar="MODEL")
    add("text", nargs="+", metavar="TEXT", help="in quotes; one for each of the model's columns")
    add("--label", help="the label to explain; default: the predicted one")
    add("-n", type=int, default=15, help="how many terms; default: 15")


def _add_words_arguments(command: _Parser) -> None:
    command.add_argument("model", metavar="MODEL")
    command.add_argument("-n", type=int, default=15, help="how many of each; default: 15")


def _add_solve_arguments(command: _Parser) -> None:
    add = command.add_argument
    add("file", metavar="FILE", help="a table, Cassandra's format, a .tra or a saved model")
    add("--discount", type=float, help="from 0 to 1; default: the file's")
    add("--terminal", nargs="+", action="extend", metavar="STATE", help="where the process ends")
    add(
        "--minimize",
        action="store_true",
        default=None,
        help="the rewards are costs; with --reach, find the least",
    )
    add("--normalize", action="store_true", help="rescale probabilities that do not sum to 1")
    add("--rewards", nargs="+", action="extend", metavar="FILE", help="the reward files of a .tra")
    add("--format", help="csv, cassandra or tra; default: by the name or the content")
    add("--encoding", default="utf-8-sig", help="of FILE; default: UTF-8")
    add("--method", help="such as value_iteration or policy_iteration; default: auto")
    add(
        "--tol",
        type=float,
        help="the largest error allowed; default: 1e-6, or less for small rewards",
    )
    add("--max-iter", type=int, metavar="N", help="stop after N iterations")
    goal = command.add_mutually_exclusive_group()
    goal.add_argument("--horizon", type=int, metavar="N", help="plan for N steps")
    goal.add_argument("--average", action="store_true", help="optimise the mean reward of a step")
    states: dict[str, Any] = {"nargs": "+", "action": "extend", "metavar": "LABEL"}
    goal.add_argument("--reach", **states, help="find the best probability of reaching these")
    add("--avoid", **states, help="with --reach: a run that meets these first fails")
    add("--steps", type=int, metavar="N", help="with --reach: within N steps")
    add("--expected", action="store_true", help="with --reach: the expected reward on the way")


def _add_embed_arguments(command: _Parser) -> None:
    add = command.add_argument
    add("corpus", metavar="CORPUS", help="a text file with one sentence a line")
    add("-o", "--output", required=True, metavar="VECTORS", help="the file to write")
    add(
        "--format", choices=["text", "binary", "glove", "steepest"], help="default: word2vec's text"
    )
    add("--method", choices=["cbow", "skipgram"], help="default: cbow")
    add("--split", choices=["spaces", "words"], help="words: lower case, with no punctuation")
    add("--vector-size", type=int, metavar="N", help="default: 100")
    add("--window", type=int, metavar="N", help="default: 5")
    add("--negative", type=int, metavar="N", help="noise words for each word; default: 5")
    add("--sample", type=float, help="thin out words with a larger share; default: 0.001")
    add("--min-count", type=int, metavar="N", help="drop rarer words; default: 5")
    add("--max-words", type=int, metavar="N", help="keep the most frequent words")
    add("--epochs", type=int, metavar="N", help="default: 5")
    add("--learning-rate", type=float, metavar="RATE", help="default: by the method")
    add("--threads", dest="n_jobs", type=int, metavar="N", help="default: all")
    add("--seed", dest="random_state", type=int, metavar="N", help="repeats a run on one thread")
    add("--encoding", help="of CORPUS; default: UTF-8")


_COMMANDS = [
    ("train", _add_train_arguments, "learn from texts with scores or labels"),
    ("predict", _add_predict_arguments, "write a table again, with a prediction for each row"),
    ("evaluate", _add_evaluate_arguments, "test a model on texts with known scores or labels"),
    ("explain", _add_explain_arguments, "print what each word of a text adds to its prediction"),
    ("words", _add_words_arguments, "print a model's highest and lowest terms"),
    ("solve", _add_solve_arguments, "print an MDP's best actions and their values as CSV"),
    ("embed", _add_embed_arguments, "learn word vectors from a text file"),
]


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="steepest",
        description="Score and label texts, learn word vectors, and solve decision processes.",
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, add_arguments, purpose in _COMMANDS:
        add_arguments(commands.add_parser(name, help=purpose))
    commands.add_parser("info", help="print the version, backend, instruction set and threads")
    return parser
