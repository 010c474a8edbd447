"""How a review becomes what the kernels scan."""

import dataclasses
from collections.abc import Callable, Collection, Iterable
from typing import ClassVar, Self, TypeAlias, cast

from steepest._backends.text import Analyzer, Terms, Text, count_terms
from steepest._backends.text.analyzer import TOKEN_UNITS, prepare
from steepest._base.fields import Fields, Rebuilt, UnknownNameError, Values, require
from steepest._base.kinds import DATA, TEXT, Instance, Items, OrNone
from steepest._base.parameters import refusal

Tokenizer: TypeAlias = Callable[[str], Iterable[str]]
# A text, or one for each of several columns.
Review: TypeAlias = str | tuple[str, ...]


def joined(review: Review) -> str:
    return review if isinstance(review, str) else "\n".join(review)


def joined_all(reviews: Collection[Review]) -> Iterable[str]:
    """Join each of some reviews, which all have the same columns."""
    if isinstance(next(iter(reviews), ""), str):
        return cast(Iterable[str], reviews)
    return map("\n".join, reviews)


@dataclasses.dataclass(frozen=True)
class Reading(Rebuilt):
    """The analyser, and any Python that runs before it. Kernels take `items`, never the texts."""

    analyzer: Analyzer
    tokenizer: Tokenizer | None = None
    field_names: tuple[str, ...] | None = None  # of the columns, if there are several

    _saved_fields: ClassVar[Fields] = {
        "analyzer": Instance(dict),
        "tokenizer": DATA,
        "field_names": OrNone(Items(TEXT)),
    }

    def shown(self, field: int, term: str) -> str:
        """Return a term as users see it: after the name of its column, if there are several."""
        if self.analyzer.n_fields == 1:
            return term
        return f"{self.field_names[field] if self.field_names else f'x{field}'}: {term}"

    def items(self, texts: Iterable[Review]) -> Iterable[Text]:
        """Return what the kernels take for each text: a string, or a list of tokens."""
        if self.tokenizer is None:
            return texts
        return (_tokens(self.tokenizer, text) for text in texts)

    def changed(self, **options: object) -> Self:
        """Return this reading with other values for some of the analyser's options."""
        analyzer = self.analyzer._replace(**options)  # type: ignore[arg-type]
        return dataclasses.replace(self, analyzer=analyzer)

    def _to_fields(self) -> Values:
        options = self.analyzer._asdict() | {"stop_words": self.analyzer.stop_words.strings()}
        return {"analyzer": options, "tokenizer": self.tokenizer, "field_names": self.field_names}

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        options = fields["analyzer"] | {"stop_words": Terms.of(fields["analyzer"]["stop_words"])}
        if unknown := options.keys() - set(Analyzer._fields):
            raise UnknownNameError(f"the analyser's option {min(unknown)}")
        analyzer, names = Analyzer(**options), fields["field_names"]
        require(names is None or len(names) == analyzer.n_fields, "the columns and their names")
        is_split = analyzer.unit in TOKEN_UNITS
        require(
            callable(fields["tokenizer"]) if is_split else fields["tokenizer"] is None,
            "the analyser and the tokenizer",
        )
        # The kernels check the options, so that a damaged file fails now.
        count_terms(analyzer, [], rows=False, totals=False)
        return cls(analyzer, fields["tokenizer"], names)


def _tokens(tokenizer: Tokenizer, text: Review) -> Text:
    if not isinstance(text, str):
        return [_tokens(tokenizer, field) for field in text]
    tokens = tokenizer(prepare(text, True, True))
    if not isinstance(tokens, Iterable):
        raise refusal("The result of tokenizer", "a list of strings", tokens)
    return list(tokens)
