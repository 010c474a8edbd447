"""Each target gives some bytes to a parser, which must read them or raise ValueError.

The first byte chooses among the parser's forms.
"""

import contextlib
import functools
import gzip
import itertools
import json
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

import steepest
from steepest._backends import text
from steepest._cli.bad_rows import BadRows
from steepest._cli.scores import ScoreColumn
from steepest._cli.table import DEFAULT_TEXT, Column, Columns, Form, Reviews
from steepest._io.models import container, read_file
from steepest.embedding import WordVectors
from steepest.mdp import read_mdp
from tests.cli.workbooks import workbook

SAVED = Path(__file__).parents[1] / "tests" / "core" / "saved"
refusal_allowed = contextlib.suppress(ValueError)


def written(data, path):
    path.write_bytes(data[1:])
    return str(path)


def choice(data, options):
    return options[sum(data[:1]) % len(options)]


def assert_scanners_agree(analyzer, item):
    found = []
    for backend in ("native", "numpy"):
        with steepest.config_context(backend=backend):
            tally = text.count_terms(analyzer, [item], rows=False, totals=True)
        found.append((text.Terms(*tally.terms).strings(), tally.totals.tolist()))
    assert found[0] == found[1]


def tokens(data, folder):
    """The native scanner must also agree with the reference, in a plain unit and a review's."""
    flags, string = sum(data[:1]), data[1:].decode("utf-8", "surrogateescape")
    unit, stems = choice(data, ["word", "spaced", "char", "char_wb"]), (2, 15) * (flags >> 7)
    switches = (bool(flags >> bit & 1) for bit in (2, 3, 4))
    analyzer = text.Analyzer(unit, *switches, 1, 1 + (flags >> 5 & 3), text.Terms.of(["a"]), stems)
    assert_scanners_agree(analyzer, string)

    fields = string.split("|", 2)
    if flags & 4:
        fields = [field.split(",") for field in fields]
    analyzer = analyzer._replace(
        unit="review_token" if flags & 4 else "review",
        characters=choice(data, ["none", "unspaced", "all"]),
        n_fields=len(fields),
    )
    assert_scanners_agree(analyzer, fields if len(fields) > 1 else fields[0])


def vectors(data, folder):
    binary = functools.partial(WordVectors.load_word2vec_format, binary=True)
    known = WordVectors(list("abcd"), np.eye(4) + 1)
    readers = WordVectors.load_word2vec_format, binary, WordVectors.load_glove_format
    with refusal_allowed:
        choice(data, [*readers, known.score_analogies, known.score_similarity])(
            written(data, folder / "v")
        )


def mdp(data, folder):
    with refusal_allowed:
        model = read_mdp(written(data, folder / choice(data, ["m.csv", "m.mdp", "m.tra"])), 0.5)
        assert np.allclose(model.to_pairs()[2].sum(axis=1).clip(1), 1)


def tra(data, folder):
    """A model, and the files that lie beside it. A bar ends each."""
    suffixes, contents = [".tra", ".lab", ".sta", ".srew", ".trew"], data[1:].split(b"|")
    for suffix, content in itertools.zip_longest(suffixes, contents[: len(suffixes)]):
        path = folder / f"beside{suffix}"
        path.unlink(missing_ok=True)
        if content or suffix == ".tra":
            path.write_bytes(content)
    with refusal_allowed:
        terminal = choice(data, [None, "goal"])
        model = read_mdp(folder / "beside.tra", 0.5, terminal=terminal)
        assert np.allclose(model.to_pairs()[2].sum(axis=1).clip(1), 1)


@functools.cache
def saved_files():
    """Those of every format."""
    return [read_file(str(path)) for path in sorted(SAVED.rglob("*.steepest"))]


def model(data, folder):
    """The checksum is mended, so that the structure reaches the decoder."""
    (metadata, tensors), structure = (
        choice(data, saved_files()),
        data[1:].decode("utf-8", "replace"),
    )
    changes = {"model": structure, "checksum": container.checksum(structure, tensors)}
    safetensors.numpy.save_file(tensors, folder / "model", metadata | changes)
    with refusal_allowed:
        steepest.load(folder / "model")


@functools.cache
def table_seeds():
    """Each form, by a name that it could have."""
    frame = pd.DataFrame({"text": ["a", 'b,"c"'], "score": [1, 2], "picture": [b"\xff", None]})
    records = [{"text": "a", "score": "4/5", "b": [1]}, {"text": "é", "score": "★★"}]
    return {
        "r.csv": 'Title\n\nid;text;score\n1;"a;""b""";4 stars\n',
        "r.tsv": 'text\tscore\na\t1\n"b\t2\nc"\t3\n',
        "r.jsonl": "\n".join(map(json.dumps, records)),
        "array.json": json.dumps(records, indent=1),
        "columns.json": frame[["text", "score"]].to_json(),
        "fasttext.txt": "__label__1 a b\n\nc __label__2\n",
        "plain.txt": 'a, b\n\n"c\n',
        "utf16.csv": "text,score\né,1\n".encode("utf-16"),
        "r.csv.gz": gzip.compress(b"text,score\na,1\n", mtime=0),
        "r.parquet": frame.to_parquet(),
        "r.xlsx": workbook(data=[["Title"], ["text", "score"], ["a", 1]]),
    }


def read_reviews(path):
    """Read as `steepest predict` does, and as `steepest train` does."""
    score = Column("--score", "score")
    for target, form, skips in [
        (None, Form(), False),
        (None, Form(has_header=None, exact=True), True),
        (score, Form(), False),
        (score, Form(has_header=False), True),
    ]:
        with refusal_allowed:
            reviews = Reviews(path, [Columns([DEFAULT_TEXT], target)], form, BadRows(skips))
            for batch in reviews.tables():
                assert {len(row) for row in batch.rows} == {len(batch.header)}
                assert len(reviews.texts(batch)) == len(batch.lines)
                if target:
                    name = reviews.columns.target.name
                    assert np.isfinite(ScoreColumn(name).parse(batch)).all()


def table(data, folder):
    read_reviews(written(data, folder / choice(data, list(table_seeds()))))


def model_bytes(data, folder):
    """The container, which any change to the structure's own bytes would stop at the checksum."""
    with refusal_allowed:
        steepest.load(written(data, folder / "model"))


def numbered(*contents):
    return [
        bytes([i]) + (c if isinstance(c, bytes) else c.encode()) for i, c in enumerate(contents)
    ]


TARGETS = {
    "tokens": (tokens, lambda: numbered(*["Café ΣΑΣ किताब e\u0301 İ 한 a_1 😀"] * 32)),
    "vectors": (
        vectors,
        lambda: numbered(
            "2 2\na 1 2\nb 3 4e-1\n",
            b"2 1\na \0\0\x80?\nb \0\0\0@\n",
            "a 1 2\nb c 3 4\n",
            ": section\na b c d\n",
            "one,two,score\na,b,1\na,c,2\nb,d,4\n",
        ),
    ),
    "mdp": (
        mdp,
        lambda: numbered(
            "state,action,next_state,probability,reward\na,x,b,1/2,1\na,x,a,50%,0\nb,x,a,1,2\n",
            "discount: 0.9\nvalues: reward\nstates: a b\nactions: 2\nstart: 0.5 0.5\n"
            "T: 0 identity\nT: 1 : a\n0.5 0.5\nT: 1 : b uniform\nR: * : a : * : * 1\n",
            "2 2 3\n0 0 0 0.5 go\n0 0 1 0.5 go\n1 0 1 1\n",
        ),
    ),
    "tra": (
        tra,
        lambda: numbered(
            '2 2 3\n0 0 0 0.5 go\n0 0 1 0.5 go\n1 0 1 1\n|0="init" 1="goal"\n0: 0\n1: 1\n'
            "|(x,y)\n0:(0,true)\n1:(1,false)\n|2 1\n0 1.5\n|2 2 1\n0 0 1 2\n",
            "mdp\n0 0 0 0.5\n0 0 1 0.5\n1 0 1 1\n|#DECLARATION\ninit goal\n#END\n0 init\n1 goal\n"
            "||0 1.5\n|0 0 1 2\n",
        ),
    ),
    "model_bytes": (
        model_bytes,
        lambda: numbered(*map(Path.read_bytes, sorted(SAVED.rglob("Ridge*.steepest")))),
    ),
    "model": (model, lambda: numbered(*(metadata["model"] for metadata, _ in saved_files()))),
    "table": (table, lambda: numbered(*table_seeds().values())),
}
