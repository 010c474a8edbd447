"""Runs a sentence encoder's tokenizer and ONNX graph."""

import json
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from steepest._base.config import thread_count
from steepest._base.extras import import_extra
from steepest._base.monitor import Monitor
from steepest._base.types import Block, Floats, Integers
from steepest._encoder.folder import Folder

# Of a longer text, half of these come from its start and half from its end.
MAX_TOKENS = 1024
# Far more than those tokens cover, so that a huge text is not tokenized whole.
_MAX_CHARACTERS = 64 * MAX_TOKENS
# A batch this small stays in the cache, and lets Ctrl-C through in a fraction of a second.
_BATCH_TOKENS = 512
_TEXTS_AT_ONCE = 4096
_ONLY_FATAL_LOGS = 4

# Each takes the tokens' vectors, of shape (windows, tokens, size).
_POOLINGS: dict[str, Callable[[Floats], Block]] = {
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len_tokens": lambda tokens: tokens.mean(axis=1),  # the same, at unit length
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "lasttoken": lambda tokens: tokens[:, -1],
}
_INPUTS: dict[str, Callable[[Integers], Integers]] = {
    "input_ids": lambda ids: ids,
    "attention_mask": np.ones_like,
    "token_type_ids": np.zeros_like,
    "position_ids": lambda ids: np.indices(ids.shape)[1],
}
_POOLED_OUTPUT = "sentence_embedding"
_OUTPUTS = (_POOLED_OUTPUT, "last_hidden_state", "token_embeddings")


class _Batch(NamedTuple):
    """Windows of one length, which need no padding."""

    rows: Integers  # the text of each window
    ids: Integers


class Network:
    """An open encoder. Threads may share it."""

    def __init__(self, folder: Folder) -> None:
        self._graph = folder.graph
        self._tokenizer = _open_tokenizer(folder.tokenizer)
        self._before, self._after = self._special_tokens()
        self._room = max(folder.window - len(self._before) - len(self._after), 1)
        self._session = _open_graph(folder.graph)
        self._input_types = self._read_inputs()
        outputs = [output.name for output in self._session.get_outputs()]
        self._output = next((name for name in _OUTPUTS if name in outputs), outputs[0])
        self._pooling = folder.pooling
        if folder.has_dense_layer and self._output != _POOLED_OUTPUT:
            raise ValueError(
                f"{self._graph} lacks the dense layer that modules.json lists. Export the whole "
                f"model, with an output named {_POOLED_OUTPUT}."
            )
        self.size = self._run(np.array([[*self._before, 0, *self._after]])).shape[1]

    def encode(self, texts: Sequence[str], monitor: Monitor | None = None) -> Block:
        """Return a unit vector for each text, or zeros if it has not even a special token."""
        vectors = np.zeros((len(texts), self.size), np.float32)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            part = slice(start, start + _TEXTS_AT_ONCE)
            self._add_windows(texts[part], vectors[part], monitor or Monitor())
            vectors[part] = unit_rows(vectors[part])
        return vectors

    def _add_windows(self, texts: Sequence[str], sums: Block, monitor: Monitor) -> None:
        batches = list(self._batches(texts))
        is_begun = np.zeros(len(texts), bool)
        with closing(self._run_all(batches)) as results:
            for batch, vectors in zip(batches, results, strict=True):
                np.add.at(sums, batch.rows, vectors)
                monitor.advance(len(set(batch.rows[~is_begun[batch.rows]])))
                is_begun[batch.rows] = True

    def _run_all(self, batches: list[_Batch]) -> Generator[Block, None, None]:
        """Each batch runs on one thread, so the number of threads does not change the bits."""
        inputs = [batch.ids for batch in batches]
        n_threads = min(thread_count(), len(inputs))
        if n_threads <= 1:
            yield from map(self._run, inputs)
            return
        pool = ThreadPoolExecutor(n_threads)
        try:
            yield from pool.map(self._run, inputs)
        finally:
            pool.shutdown(cancel_futures=True)

    def _batches(self, texts: Sequence[str]) -> Iterator[_Batch]:
        by_length: defaultdict[int, list[tuple[int, list[int]]]] = defaultdict(list)
        for row, text in enumerate(texts):
            for window in self._windows(text):
                by_length[len(window)].append((row, window))
        for length in sorted(by_length.keys() - {0}, reverse=True):
            step = max(_BATCH_TOKENS // length, 1)
            for start in range(0, len(by_length[length]), step):
                rows, windows = zip(*by_length[length][start : start + step], strict=True)
                yield _Batch(np.array(rows), np.array(windows, np.int32))

    def _windows(self, text: str) -> Iterator[list[int]]:
        """Cut a text into the fewest equal parts that the graph can read."""
        if len(text) > _MAX_CHARACTERS:
            text = f"{text[: _MAX_CHARACTERS // 2]} {text[-_MAX_CHARACTERS // 2 :]}"
        # The tokenizer refuses half of a surrogate pair.
        text = text.encode("utf-8", "ignore").decode()
        ids = self._tokenizer.encode(text, add_special_tokens=False).ids
        if len(ids) > MAX_TOKENS:
            ids = ids[: MAX_TOKENS // 2] + ids[-MAX_TOKENS // 2 :]
        n_windows = max(math.ceil(len(ids) / self._room), 1)
        for window in range(n_windows):
            start = window * len(ids) // n_windows
            stop = (window + 1) * len(ids) // n_windows
            yield self._before + ids[start:stop] + self._after

    def _run(self, ids: Integers) -> Block:
        feed: dict[str, Integers] = {
            name: _INPUTS[name](ids).astype(dtype) for name, dtype in self._input_types.items()
        }
        try:
            (output,) = self._session.run([self._output], feed)
        except Exception as error:  # ONNX Runtime's errors have no other common base
            raise ValueError(f"{self._graph} failed on {ids.shape[1]} tokens: {error}") from None
        vectors = np.asarray(output, np.float32)
        if vectors.ndim == 3:
            if self._pooling not in _POOLINGS:
                raise ValueError(
                    f"The pooling of {self._graph} is {self._pooling}. "
                    f"It must be one of {', '.join(_POOLINGS)}."
                )
            vectors = _POOLINGS[self._pooling](vectors)
        if vectors.ndim != 2 or len(vectors) != len(ids) or not np.isfinite(vectors).all():
            raise ValueError(f"{self._graph} does not give a finite vector for each text.")
        return unit_rows(vectors)

    def _special_tokens(self) -> tuple[list[int], list[int]]:
        """Return what the tokenizer puts before a text, and after it."""
        bare = self._tokenizer.encode("a", add_special_tokens=False).ids
        wrapped = self._tokenizer.encode("a").ids
        starts = (i for i in range(len(wrapped)) if wrapped[i : i + len(bare)] == bare)
        start = next(starts, 0)
        return wrapped[:start], wrapped[start + len(bare) :]

    def _read_inputs(self) -> dict[str, type]:
        types = {each.name: each.type for each in self._session.get_inputs()}
        if "input_ids" not in types or types.keys() - _INPUTS.keys():
            raise ValueError(
                f"{self._graph} is not a sentence encoder: it takes {sorted(types)}. It must "
                f"take input_ids, and nothing but {', '.join(_INPUTS)}."
            )
        return {name: np.int32 if "int32" in kind else np.int64 for name, kind in types.items()}


def unit_rows(vectors: Block) -> Block:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 0)


def _open_tokenizer(path: Path) -> Any:
    tokenizers = import_extra("tokenizers", "encoder")
    try:
        settings = json.loads(path.read_bytes()) | {"padding": None, "truncation": None}
        tokenizer = tokenizers.Tokenizer.from_str(json.dumps(settings))
        # From version 1, only a compiled tokenizer encodes.
        return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer
    except Exception as error:  # before version 1, it raises plain Exception
        raise ValueError(f"{path} is not a tokenizer: {error}") from None


def _open_graph(path: Path) -> Any:
    runtime = import_extra("onnxruntime", "encoder")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _ONLY_FATAL_LOGS
    try:
        return runtime.InferenceSession(str(path), options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise ValueError(f"{path} is not a graph that ONNX Runtime reads: {error}") from None
