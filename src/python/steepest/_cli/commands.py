"""The commands for reviews, and `info`."""

import sys
from argparse import Namespace

from steepest import load, save, show_config
from steepest._cli.labels import parse_labels
from steepest._cli.output import check_output, printable, write_csv
from steepest._cli.quality import describe_classifier, describe_scorer
from steepest._cli.scores import holds_numbers, parse_scores
from steepest._cli.table import read_table
from steepest._progress import progress_bar
from steepest.text import ReviewClassifier, ReviewScorer


def train(options: Namespace) -> None:
    check_output(options.output, options.reviews, "the reviews", "the model")
    flag, name = ("--score", options.score) if options.label is None else ("--label", options.label)
    table = read_table(options.reviews, {"--text": options.text, flag: name}, options.encoding)
    texts, verbose = table.column(options.text), sys.stderr.isatty()
    model: ReviewScorer | ReviewClassifier
    if flag == "--score" and holds_numbers(table, name):
        scores = parse_scores(table, name)
        model = ReviewScorer(verbose=verbose).fit(texts, scores)
        learnt = f"scored from {scores.min():g} to {scores.max():g}"
        quality = describe_scorer(model, scores)
    else:
        labels = parse_labels(table, name, as_written=flag == "--label")
        model = ReviewClassifier(verbose=verbose).fit(texts, labels)
        learnt = f"labelled {', '.join(repr(label[:40]) for label in model.classes_)}"
        quality = describe_classifier(model, texts, labels)
    save(model.set_params(verbose=False), options.output)
    print(printable(f"Learnt from {len(texts):,} reviews, {learnt}."))
    print(quality)
    print(f"Saved {printable(options.output)}.")


def predict(options: Namespace) -> None:
    model = _load_model(options.model)
    table = read_table(options.reviews, {"--text": options.text}, options.encoding)
    with progress_bar(
        sys.stderr.isatty(), "scoring", "texts", iterable=table.column(options.text)
    ) as texts:
        predictions = model.predict(texts)
    labelled = isinstance(model, ReviewClassifier)
    cells = map(str if labelled else "{:.10g}".format, predictions.tolist())
    name = "predicted_label" if labelled else "predicted_score"
    taken = {name.casefold() for name in table.header}
    while name in taken:
        name = f"new_{name}"
    write_csv(
        [*table.header, name], ([*row, cell] for row, cell in zip(table.rows, cells, strict=True))
    )


def words(options: Namespace) -> None:
    model = _load_model(options.model)
    if isinstance(model, ReviewScorer):
        titles, lists = ["highest", "lowest"], list(model.top_words(options.n))
    elif len(model.scorers_) == 1:
        titles, lists = list(model.classes_[::-1]), list(model.scorers_[0].top_words(options.n))
    else:
        titles, lists = list(model.classes_), [s.top_words(options.n)[0] for s in model.scorers_]
    for title, terms in zip(titles, lists, strict=True):
        print(printable(f"{title}:"))
        for term, weight in terms:
            print(f"  {weight:<+11.4g}{printable(term)}")


def info(options: Namespace) -> None:
    show_config()


def _load_model(path: str) -> ReviewScorer | ReviewClassifier:
    model = load(path)
    if not isinstance(model, ReviewScorer | ReviewClassifier):
        raise ValueError(f"{path} holds a {type(model).__name__}, not a model of reviews.")
    return model
