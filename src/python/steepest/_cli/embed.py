"""The command that learns word vectors."""

import sys
from argparse import Namespace

from steepest import save
from steepest._cli.output import check_output, printable
from steepest.embedding import Word2Vec


def embed(options: Namespace) -> None:
    check_output(options.output, options.corpus, "the corpus", "the vectors")
    model = Word2Vec(verbose=sys.stderr.isatty())
    given = {name: getattr(options, name, None) for name in model.get_params()}
    model.set_params(**{name: value for name, value in given.items() if value is not None})
    vectors = model.fit(options.corpus).vectors_
    if options.format == "steepest":
        save(vectors, options.output)
    elif options.format == "glove":
        vectors.save_glove_format(options.output)
    else:
        vectors.save_word2vec_format(options.output, binary=options.format == "binary")
    print(f"Learnt {len(vectors):,} vectors from {model.word_counts_.sum():,} words.")
    print("Loss by epoch:", " ".join(f"{loss:.4f}" for loss in model.loss_curve_))
    print(f"Saved {printable(options.output)}.")
