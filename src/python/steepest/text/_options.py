"""How a text becomes terms: checks the options, and shares the work between Python and kernels."""

import functools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Mapping, Set
from typing import Any, ClassVar, Self, TypeAlias

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from steepest._backends.text import Analyzer, Terms
from steepest._backends.text.analyzer import find_words, prepare
from steepest._base.fields import Field, Fields, Rebuilt, Values, optional
from steepest._base.kinds import COUNT, DATA, FLAG, Items
from steepest._base.parameters import check_choice, check_flag, check_integer, refusal
from steepest._base.warn import warn
from steepest.text._texts import Document, Source, check_collection, read_texts

Preprocessor: TypeAlias = Callable[[Document], Document]
Tokenizer: TypeAlias = Callable[[Document], Iterable[str]]
AccentStripper: TypeAlias = str | Callable[[str], str] | None
StopWords: TypeAlias = str | Collection[str] | None
GivenVocabulary: TypeAlias = Mapping[str, int] | Iterable[str] | None

MAX_NGRAM = 255
DEFAULT_PATTERN = r"(?u)\b\w\w+\b"
# The patterns that the kernels' scanner knows, and whether one character makes a word in each.
_NATIVE_PATTERNS = {r"\b\w\w+\b": False, r"\w\w+": False, r"\b\w+\b": True, r"\w+": True}


def _without_accents(text: str) -> str:
    if text.isascii():
        return text
    return "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))


def _as_ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()


STRIPPERS = {None: None, "unicode": _without_accents, "ascii": _as_ascii}


def standard_form(
    text: Document, lowercase: bool, strip: Callable[[str], str] | None, lower_again: bool
) -> Document:
    if not isinstance(text, str):
        return text
    text = prepare(text, True, lowercase)
    if strip is None:
        return text
    # Stripping can make capitals, as "TM" of "™". It comes second too, as in scikit-learn, since
    # only the text as written shows which sigma ends a word.
    return strip(text).lower() if lower_again else strip(text)


def make_preprocessor(
    lowercase: object, strip_accents: AccentStripper, lower_again: bool
) -> Preprocessor:
    lowercase = check_flag("lowercase", lowercase)
    strip = strip_accents or None
    lower_again = lower_again and lowercase and not callable(strip)
    if not callable(strip):
        strip = STRIPPERS[check_choice("strip_accents", strip, STRIPPERS)]
    return functools.partial(
        standard_form, lowercase=lowercase, strip=strip, lower_again=lower_again
    )


def _takes_single_letters(pattern: object) -> bool | None:
    """Return None if the kernels do not know the pattern."""
    return _NATIVE_PATTERNS.get(pattern.removeprefix("(?u)")) if isinstance(pattern, str) else None


def _scan_words(text: str, single_letters: bool) -> list[str]:
    words = find_words(text)
    return [word for word in words if single_letters or len(prepare(word, True, False)) > 1]


def make_tokenizer(pattern: Any) -> Callable[[str], list[str]]:
    single_letters = _takes_single_letters(pattern)
    if single_letters is None:
        return _compile(pattern).findall
    return functools.partial(_scan_words, single_letters=single_letters)


@functools.lru_cache(maxsize=8)
def _stop_terms(stop_words: frozenset[str], normalize: bool) -> Terms:
    """Cached, since a vectoriser with no fit needs them for every call."""
    return Terms.of({prepare(word, normalize, False) for word in stop_words})


class AnalyzerOptions(Rebuilt):
    """The options of a vectoriser that decide its terms, fixed when it is fitted.

    Beside OPTIONS, it takes ``stem_lengths``; ``lower_again``, for `standard_form`; ``signs``, to
    take words and signs in place of a pattern; and for a callable analyzer, ``reads_items`` if it
    decodes them itself, and whether to ``normalize``.
    """

    OPTIONS = (
        "analyzer",
        "lowercase",
        "ngram_range",
        "preprocessor",
        "stop_words",
        "strip_accents",
        "token_pattern",
        "tokenizer",
    )

    _saved_fields: ClassVar[Fields] = {
        # The constructor checks these.
        **dict.fromkeys(OPTIONS, DATA),
        "stem_lengths": optional(Items(COUNT)),
        "lower_again": optional(FLAG),
        "signs": Field(FLAG, optional=True, default=False),
    }

    def __init__(self, options: Values) -> None:
        stop_words = check_stop_words(options["stop_words"])
        self._options = options | {"stop_words": None if stop_words is None else sorted(stop_words)}
        for name in ("preprocessor", "tokenizer"):
            if options[name] is not None and not callable(options[name]):
                raise refusal(name, "a function or None", options[name])
        self.lower_again = bool(options.get("lower_again"))
        self._standard_form = make_preprocessor(
            options["lowercase"], options["strip_accents"], self.lower_again
        )
        self._lowercase = bool(options["lowercase"])
        self._strip = options["strip_accents"]
        self._preprocessor = options["preprocessor"]
        # The Python that runs before the kernel: `_prepare` gives a text, `_split` its tokens.
        self._prepare: Preprocessor | None = None
        self._split: Tokenizer | None = None
        if callable(options["analyzer"]):
            self._split = options["analyzer"]
            self.any_type = True
            normalize = options.get("normalize", True)
            self.analyzer = Analyzer("token", normalize, False, False, 1, 1, Terms.of([]))
        else:
            self.analyzer = self._kernel_analyzer(options, stop_words or frozenset())

    def _kernel_analyzer(self, options: Values, stop_words: frozenset[str]) -> Analyzer:
        unit = check_choice("analyzer", options["analyzer"], ("word", "char", "char_wb"))
        single_letters = False
        if unit == "word" and options.get("signs"):
            unit = "punctuated"
        elif unit == "word":
            pattern = options["token_pattern"]
            known = _takes_single_letters(pattern)
            single_letters = bool(known)
            if options["tokenizer"] is not None or known is None:
                unit = "token"
                self._split = options["tokenizer"] or _compile(pattern).findall
        if self._preprocessor or self._strip or self._split:
            self._prepare = self._preprocessor or self._standard_form
        tokenizer_is_first = options["tokenizer"] and not (self._lowercase or self._strip)
        self.any_type = bool(self._preprocessor or tokenizer_is_first)
        # Stripping leaves its text decomposed, and scikit-learn's terms are too.
        normalize = not self._strip or bool(self._preprocessor)
        lowercase = self._lowercase and self._prepare is None
        stops = _stop_terms(stop_words, normalize)
        sizes = check_ngram_range(options["ngram_range"])
        return Analyzer(
            unit,
            normalize,
            lowercase,
            single_letters,
            *sizes,
            stops,
            tuple(options.get("stem_lengths", ())),
        )

    @property
    def lowers_terms(self) -> bool:
        """Whether every term is sure to be in lower case."""
        stripped = self.lower_again and self._lowercase and self._strip in ("ascii", "unicode")
        return self.analyzer.lowercase or (stripped and self._prepare is self._standard_form)

    def _to_fields(self) -> Values:
        return self._options

    @classmethod
    def _from_fields(cls, fields: Values) -> Self:
        return cls(fields)

    def warn_of_unused_options(self) -> None:
        if self._options.get("reads_items"):
            return
        kind = self._options["analyzer"]
        defaults = {}
        if kind != "word":
            defaults = {"stop_words": None, "tokenizer": None, "token_pattern": DEFAULT_PATTERN}
        if callable(kind):
            defaults |= {"preprocessor": None, "strip_accents": None}
        unused = [
            name for name, usual in defaults.items() if self._options[name] not in (None, usual)
        ]
        if callable(kind) and self._options["ngram_range"] not in (None, (1, 1), [1, 1]):
            unused.append("ngram_range")
        if unused:
            warn(f"{', '.join(unused)} will not be used with analyzer={kind!r}.")
        if kind == "word" and not self._options.get("signs"):
            self._warn_of_word_options()

    def _warn_of_word_options(self) -> None:
        tokenizer, pattern = self._options["tokenizer"], self._options["token_pattern"]
        if tokenizer is not None and pattern not in (None, DEFAULT_PATTERN):
            warn("token_pattern will not be used, since there is a tokenizer.")
        stop_words = self._options["stop_words"]
        # A user's function may take something other than a string.
        if not stop_words or tokenizer or self._preprocessor:
            return
        if _takes_single_letters(pattern) is not None and ENGLISH_STOP_WORDS.issuperset(stop_words):
            return
        found = make_tokenizer(pattern)(self._standard_form("\n".join(stop_words)))
        missed = {prepare(word, self.analyzer.normalize, False) for word in found}
        missed -= set(self.analyzer.stop_words.strings())
        if missed:
            warn(f"Texts give the stop_words as {sorted(missed)}, which are not stopped. Add them.")

    def check_vocabulary(self, vocabulary: GivenVocabulary, first: int = 0) -> Terms:
        """Return a user's terms in order. A mapping numbers them from ``first``."""
        if isinstance(vocabulary, str) or not isinstance(vocabulary, Iterable):
            raise refusal("vocabulary", "a mapping or a list of terms", vocabulary)
        strings = list(vocabulary)
        if not strings:
            raise ValueError("An empty vocabulary gives no columns. Pass one term or more.")
        if not all(isinstance(string, str) for string in strings):
            raise refusal("vocabulary", "one string or more", vocabulary)
        if isinstance(vocabulary, Mapping):
            end = first + len(strings)
            if set(vocabulary.values()) != set(range(first, end)):
                raise ValueError(f"vocabulary must use each index from {first} to {end - 1} once.")
            strings.sort(key=vocabulary.__getitem__)
        elif isinstance(vocabulary, Set):
            strings.sort()
        terms: dict[str, None] = {}
        for string in strings:
            term = prepare(string, self.analyzer.normalize, False)
            if term in terms:
                raise ValueError(f"vocabulary has the term {string!r} twice.")
            terms[term] = None
        capital = next((term for term in terms if term != term.lower()), None)
        if self.lowers_terms and capital:
            warn(f"vocabulary has {capital!r}, which no text matches while lowercase is True.")
        return Terms.of(terms)

    def read(self, name: str, texts: Iterable[Document], source: Source) -> Iterable[Document]:
        """Give what the kernels take for each text: a string, or a list of tokens."""
        if self._options.get("reads_items"):
            items = check_collection(name, texts, any_type=True)
        else:
            items = read_texts(name, texts, source, self.any_type)
        if self._prepare is not None:
            items = map(self._prepare, items)
        return items if self._split is None else map(_token_list, map(self._split, items))


def _token_list(tokens: object) -> list[str]:
    if not isinstance(tokens, Iterable):
        raise refusal("The result of tokenizer or analyzer", "a list of strings", tokens)
    return list(tokens)


def _compile(pattern: Any) -> re.Pattern[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, TypeError) as error:
        raise refusal("token_pattern", f"a regular expression ({error})", pattern) from None
    if compiled.groups > 1:
        raise refusal("token_pattern", "a pattern with at most one capturing group", pattern)
    return compiled


def check_ngram_range(sizes: object) -> tuple[int, int]:
    if not isinstance(sizes, tuple | list) or len(sizes) != 2:
        raise refusal("ngram_range", "a pair such as (1, 2)", sizes)
    low = check_integer("ngram_range[0]", sizes[0], 1, MAX_NGRAM)
    return low, check_integer("ngram_range[1]", sizes[1], low, MAX_NGRAM)


def check_stop_words(stop_words: StopWords) -> frozenset[str] | None:
    if stop_words is None:
        return None
    if isinstance(stop_words, str):
        if stop_words == "english":
            return ENGLISH_STOP_WORDS
    elif hasattr(stop_words, "__len__") and all(isinstance(word, str) for word in stop_words):
        return frozenset(map(str, stop_words))
    raise refusal("stop_words", "'english', a list of strings or None", stop_words)
