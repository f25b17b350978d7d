"""Reduces a generated JSON Schema to the part of the standard that providers agree on."""

from typing import Any

Schema = dict[str, Any]

_DROPPED = {"title", "discriminator", "$defs"}
_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean"}


def portable(schema: Schema) -> Schema:
    """Inlines every reference but a recursive one, which stays under `$defs`."""
    definitions = schema.get("$defs", {})
    recursive: list[str] = []

    def walk(node: Any, within: tuple[str, ...]) -> Any:
        if not isinstance(node, dict):
            return node
        node = {key: value for key, value in node.items() if key not in _DROPPED}
        name = node.get("$ref", "").removeprefix("#/$defs/")
        if name in within and name not in recursive:
            recursive.append(name)
        for key in node.keys() & {"items", "additionalProperties", "propertyNames", "not"}:
            node[key] = walk(node[key], within)
        for key in node.keys() & {"anyOf", "oneOf", "allOf", "prefixItems"}:
            node[key] = [walk(member, within) for member in node[key]]
        for key in node.keys() & {"properties", "patternProperties"}:
            node[key] = {field: walk(member, within) for field, member in node[key].items()}
        if name in definitions and name not in within:
            del node["$ref"]
            return walk(definitions[name], (*within, name)) | node
        return _common_keywords(node)

    result: Schema = walk(schema, ())
    for name in recursive:  # grows while it is walked
        result.setdefault("$defs", {})[name] = walk(definitions[name], (name,))
    return result


def _common_keywords(node: Schema) -> Schema:
    if "oneOf" in node:
        node["anyOf"] = node.pop("oneOf")
    if "const" in node:
        node["enum"] = [node.pop("const")]
    kinds = {_JSON_TYPES.get(type(value)) for value in node.get("enum", ())}
    if len(kinds) == 1 and None not in kinds:
        node.setdefault("type", kinds.pop())
    if members := node.pop("prefixItems", None):
        distinct = [member for at, member in enumerate(members) if member not in members[:at]]
        node["items"] = distinct[0] if len(distinct) == 1 else {"anyOf": distinct}
    if node.get("type") == "array":
        node.setdefault("items", {})
    return node
