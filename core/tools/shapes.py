"""A Python type as a JSON Schema, and JSON values as that type.

msgspec does the work. pydantic takes over the types that only it knows, if the user has it loaded.
"""

import dataclasses
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import PurePath
from typing import Any, get_args, get_type_hints, is_typeddict

import msgspec

from turnlog.core.tools.schema import Schema, portable

_PYDANTIC_PACKAGES = {"pydantic", "pydantic_core", "annotated_types"}
_PROBLEMS_SHOWN = 10


class Shape:
    """Raises TypeError for a type that JSON cannot carry."""

    def __init__(self, annotation: Any) -> None:
        try:
            schema, self._convert = _adapt(annotation)
        except (NameError, RuntimeError) as error:  # pydantic's own errors are of these kinds
            raise TypeError(str(error).partition("\n")[0]) from error
        self.schema = portable(schema)

    def convert(self, value: Any) -> Any:
        """Raises ValueError, worded for the model. Forgives 7 for "7", and JSON in a string."""
        try:
            return self._convert(value)
        except ValueError:
            with suppress(ValueError):
                if isinstance(value, str):
                    return self._convert(msgspec.json.decode(value))
                if type(value) in (int, float):
                    return self._convert(str(value))
            raise


_Adapter = tuple[Schema, Callable[[Any], Any]]


def _adapt(annotation: Any) -> _Adapter:
    if _PYDANTIC_PACKAGES.isdisjoint(sys.modules):
        return _with_msgspec(annotation)
    if not _has_pydantic_parts(annotation, set()):
        with suppress(TypeError):
            return _with_msgspec(annotation)
    return _with_pydantic(annotation)


def _has_pydantic_parts(part: Any, seen: set[int]) -> bool:
    """Finds pydantic's constraints, which msgspec would pass over in silence."""
    if type(part).__module__.partition(".")[0] in _PYDANTIC_PACKAGES:
        return True
    inner = list(get_args(part))
    is_record = dataclasses.is_dataclass(part) or is_typeddict(part)
    if is_record and isinstance(part, type) and id(part) not in seen:
        seen.add(id(part))
        if hasattr(part, "__pydantic_validator__"):
            return True
        inner += get_type_hints(part, include_extras=True).values()
    return any(_has_pydantic_parts(each, seen) for each in inner)


def _with_msgspec(annotation: Any) -> _Adapter:
    def convert(value: Any) -> Any:
        return msgspec.convert(value, annotation, strict=False, str_keys=True, dec_hook=_to_path)

    return msgspec.json.schema(annotation, schema_hook=_path_schema), convert


def _path_schema(kind: type) -> Schema:
    if kind is object:
        return {}
    if isinstance(kind, type) and issubclass(kind, PurePath):
        return {"type": "string"}
    raise TypeError(f"{getattr(kind, '__name__', kind)} has no JSON form")


def _to_path(kind: type, value: Any) -> Any:
    if kind is object:
        return value
    if not isinstance(value, str):
        raise TypeError(f"Expected `str`, got `{type(value).__name__}`")
    return kind(value)


def _with_pydantic(annotation: Any) -> _Adapter:
    import pydantic

    try:
        adapter = pydantic.TypeAdapter(annotation)
    except pydantic.PydanticSchemaGenerationError:
        raise TypeError(f"{getattr(annotation, '__name__', annotation)} has no JSON form") from None

    def convert(value: Any) -> Any:
        try:
            return adapter.validate_json(msgspec.json.encode(value))
        except pydantic.ValidationError as error:
            problems = [
                each["msg"] + (f" - at `{json_path(each['loc'])}`" if each["loc"] else "")
                for each in error.errors()[:_PROBLEMS_SHOWN]
            ]
            raise ValueError("; ".join(problems)) from None

    return adapter.json_schema(), convert


def json_path(steps: tuple[int | str, ...]) -> str:
    return "$" + "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps)
