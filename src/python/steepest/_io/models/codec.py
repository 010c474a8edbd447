"""Turns a model into JSON and arrays, and back.

None, booleans, numbers, strings and lists are themselves. Anything else is a JSON object with one
key, which says what it is.
"""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from steepest._backends.text import Terms
from steepest._base.fields import Absent, Stored, Values
from steepest._base.types import AnyArray, Csr
from steepest._io.models import schema
from steepest._io.models.container import Tensors, can_hold

MAX_DEPTH = 64
# A longer list of strings or integers goes into arrays, since the header's size is capped.
_LONG_LIST = 64
_COLLECTIONS: dict[str, Callable[[Iterable[object]], object]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
}
_TYPES = {"bool": bool, "int": int, "float": float}
_MERSENNE_KEYS = 624

# Parsed JSON, or a value that it stands for. The decoder takes its form on trust, and `load`
# reports whatever that raises as damage.
Node: TypeAlias = Any


class Encoder:
    def __init__(self) -> None:
        self.tensors: Tensors = {}
        self._names: dict[int, str] = {}

    def encode(self, value: object, place: str, depth: int = 0) -> object:
        """``place`` names the value in errors."""
        kind = type(value)
        depth += 1
        if depth > MAX_DEPTH:
            raise ValueError(f"{place} nests more than {MAX_DEPTH} deep, or contains itself.")
        if value is None or kind in (bool, int, float, str):
            return value
        if type(value) is list:
            return self._items(value, place, depth)
        if type(value) is tuple:
            return {"tuple": self._items(value, place, depth)}
        if type(value) is set or type(value) is frozenset:
            return {kind.__name__: self._items(sorted(value, key=repr), place, depth)}
        if value is Absent.UNSET:
            return {"unset": None}
        if type(value) is Stored:
            return {"fields": self._named(value, place, depth)}
        if isinstance(value, dict):
            return {"dict": [self._items(part, place, depth) for part in (value, value.values())]}
        if type(value) is range:
            return {"range": [value.start, value.stop, value.step]}
        if isinstance(value, np.ndarray | np.generic) and _is_plain(value.dtype):
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return {tag: self._array(np.asarray(value), place, depth)}
        if _is_csr(value):
            parts = [value.data, value.indices, value.indptr, value.shape]
            return {"csr": self._items(parts, place, depth)}
        if isinstance(value, np.dtype) and value.kind in "biuf":
            return {"dtype": value.name}
        if type(value) is type and value in _TYPES.values():
            return {"type": value.__name__}
        if type(value) is type and issubclass(value, np.number | np.bool_):
            return {"type": np.dtype(value).str}
        if type(value) is np.random.RandomState:
            return {"random_state": self.encode(value.get_state(), place, depth)}
        name = schema.name_of(kind)
        if name is not None:
            return {"model": self._model(schema.describe(name, value, place), place, depth)}
        what = "a function" if callable(value) else f"a {kind.__module__}.{kind.__qualname__}"
        raise ValueError(
            f"{place} is {what}. A model file holds only data and steepest's own classes. "
            "Use pickle for this model."
        )

    def _model(self, description: schema.Description, place: str, depth: int) -> Values:
        node: Values = {
            "class": description.name,
            "parameters": self._named(description.parameters, place, depth),
            "fields": None,
        }
        if description.fields is not None:
            node["fields"] = self._named(description.fields, place, depth)
        if description.output is not None:
            node["output"] = description.output
        if description.requests is not None:
            node["requests"] = description.requests
        if description.notes is not None:
            node["notes"] = self._named(description.notes, place, depth)
        return node

    def _named(self, values: Values, place: str, depth: int) -> Values:
        return {
            name: self.encode(value, f"{place}.{name}", depth) for name, value in values.items()
        }

    def _items(self, items: Collection[Any], place: str, depth: int) -> object:
        if len(items) > _LONG_LIST:
            kinds = set(map(type, items))
            if kinds == {str}:
                return {"strings": [self._tensor(array) for array in Terms.of(items)]}
            if kinds == {float} or (kinds == {int} and max(map(abs, items)) < 2**63):
                return {"numbers": self._tensor(np.array(list(items)))}
        return [self.encode(item, place, depth) for item in items]

    def _array(self, array: AnyArray, place: str, depth: int) -> list[object]:
        if array.dtype.kind in "UO":
            items = self._items(array.ravel().tolist(), place, depth)
            return [array.dtype.kind, list(array.shape), items]
        return ["tensor", list(array.shape), self._tensor(array)]

    def _tensor(self, array: AnyArray) -> str:
        """An array that the model holds twice is written once."""
        name = self._names.setdefault(id(array), str(len(self.tensors)))
        self.tensors[name] = array
        return name


def _is_csr(value: object) -> TypeGuard[Csr]:
    import scipy.sparse as sp  # slow to import, and most files are read without it

    return type(value) is sp.csr_array


def _is_plain(dtype: np.dtype[np.generic]) -> bool:
    return dtype.kind in "UO" or (dtype.kind in "biuf" and can_hold(dtype))


class Decoder:
    MODEL_TAG = "model"

    def __init__(self, tensors: Tensors) -> None:
        self._tensors = tensors
        # An array that the model held twice is one array again.
        self._arrays: dict[tuple[str, tuple[int, ...]], AnyArray] = {}

    def decode_model(self, root: Node) -> object:
        model = self._model(root[self.MODEL_TAG])
        if schema.name_of(type(model)) is None:
            raise ValueError("it holds no model")
        return model

    def decode(self, node: Node) -> Node:
        if isinstance(node, list):
            return [self.decode(item) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, body),) = node.items()
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](self.decode(body))
        match tag:
            case "dict":
                return dict(zip(*self.decode(body), strict=True))
            case "range":
                return range(*body)
            # A list is far larger than its tensor, so a tensor makes only one.
            case "strings":
                utf8, starts = (self._tensors.pop(name) for name in body)
                return Terms(utf8, starts).checked().strings()
            case "numbers":
                return self._tensors.pop(body).tolist()
            case "array":
                return self._array(*body)
            case "scalar":
                return self._array(*body)[()]
            case "csr":
                return _csr(*self.decode(body))
            case "dtype":
                return _dtype(body)
            case "type":
                return _TYPES.get(body) or _dtype(body).type
            case "random_state":
                return _random_state(*self.decode(body))
            case "unset":
                return Absent.UNSET
            case "fields":
                return Stored(self._named(body))
            case self.MODEL_TAG:
                return self._model(body)
        raise ValueError(f"unknown kind of value {tag!r}")

    def _array(self, kind: str, shape: list[int], content: Node) -> AnyArray:
        if kind == "tensor":
            array = self._tensors[content].reshape(shape)
            return self._arrays.setdefault((content, array.shape), array)
        items = np.fromiter(self.decode(content), object).reshape(shape)
        return items.astype(str) if kind == "U" else items

    def _named(self, nodes: Values) -> Values:
        return {name: self.decode(node) for name, node in nodes.items()}

    def _model(self, node: Node) -> object:
        return schema.build(self.describe(node))

    def describe(self, node: Node) -> schema.Description:
        fields = node["fields"]
        return schema.Description(
            node["class"],
            self._named(node["parameters"]),
            None if fields is None else Stored(self._named(fields)),
            node.get("output"),
            node.get("requests"),
            self._named(node.get("notes", {})),
        )


def _dtype(name: str) -> np.dtype[np.generic]:
    # NumPy parses a name with commas or brackets as Python, and may raise SyntaxError.
    if not re.fullmatch(r"[<>|]?\w+", name):
        raise ValueError(f"{name!r} is no type of number")
    return np.dtype(name)


def _csr(values: AnyArray, columns: AnyArray, starts: AnyArray, shape: tuple[int, int]) -> object:
    import scipy.sparse as sp

    from steepest._validation.sparse import check_sparse

    return check_sparse("a sparse matrix", sp.csr_array((values, columns, starts), shape=shape))


def _random_state(
    name: str, keys: AnyArray, position: int, has_gauss: int, gauss: float
) -> "np.random.RandomState":
    # NumPy would read past the keys from a position that is out of range.
    if not 0 <= position <= len(keys) == _MERSENNE_KEYS:
        raise ValueError("a random state is out of range")
    source = np.random.RandomState()
    source.set_state((name, keys, position, has_gauss, gauss))
    return source
