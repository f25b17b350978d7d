"""An answer's JSON Schema, in the part of the standard that constrained decoding takes."""

from typing import Any

from turnlog.projections.protocols.writing import Json

# The rest, such as bounds and patterns, stays in the prompt and is checked on the answer.
_KEPT = ("type", "required", "enum", "const", "description", "title", "$ref")


def closed(schema: Json) -> Json | None:
    """With no room for keys that it does not name. None if it needs such room, as a dict does."""
    try:
        return _closed(schema)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return None


def requires_all(schema: Any) -> bool:
    """Of a closed schema: whether no property is optional, as OpenAI's strict mode demands."""
    inner = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    inner += [*schema.get("anyOf", ()), *filter(None, [schema.get("items")])]
    is_whole = set(schema.get("required", ())) == set(schema.get("properties", ()))
    return is_whole and all(map(requires_all, inner))


def _closed(schema: Json) -> Json:
    if schema.keys() & {"allOf", "prefixItems", "patternProperties", "definitions"}:
        raise ValueError
    made = {key: schema[key] for key in _KEPT if key in schema}
    for key in ("properties", "$defs"):
        if key in schema:
            made[key] = {name: _closed(inner) for name, inner in schema[key].items()}
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        made["anyOf"] = [_closed(choice) for choice in choices]
    if "items" in schema:
        made["items"] = _closed(schema["items"])
    if "properties" in schema or "object" in schema.get("type", ""):
        if "properties" not in schema or schema.get("additionalProperties"):
            raise ValueError
        made["additionalProperties"] = False
    if not made.keys() & {"type", "enum", "const", "anyOf", "$ref"}:
        raise ValueError
    return made
