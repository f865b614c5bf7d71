"""The public surface, as one line for each promise. Run this file to record additions in fixtures/surface.json."""

import dataclasses
import inspect
import json
import re
import sys
from importlib import import_module

import typer
from omegaconf import OmegaConf

import jepa_memory
from jepa_memory.interfaces.cli.main import app
from jepa_memory.interfaces.server.access import Access
from jepa_memory.interfaces.server.app import create_app
from jepa_memory.interfaces.tools import TOOLS
from tests.support import ROOT

RECORD = ROOT / "tests" / "fixtures" / "surface.json"
REQUIRED = "required"

_MODULES = ["", *(f".interfaces.{name}" for name in ("chroma", "langchain", "llamaindex", "transfer"))]
# Of these, only the named members are public. A framework's own methods are the framework's promise.
_ONLY = {
    "Checkpoint": (),
    "Context": ("text", "hits", "tokens", "notices"),
    "LLM": ("__init__", "from_environment", "complete"),
    **dict.fromkeys(("ChromaTier", "VectorStoreTier"), ("__init__", "copy")),
    **dict.fromkeys(
        ("ChatMemory", "MemoryMiddleware", "MemoryRetriever", "MemoryStore", "PredictorEmbeddings"), ("__init__",)
    ),
}
_INTERNAL = {"document"}
_BUILT_BY_USERS = {"ContextPolicy", "ExtractionSettings", "Layers", "Hit", "Record"}


def surface():
    return dict(sorted([*python(), *_commands(), *_configs(), *_routes(), *_tools(), *_variables()]))


def broken(recorded, current):
    """What would stop a program that was written against `recorded`."""
    problems = [
        f"{name}: {was} -> {current.get(name, 'removed')}" for name, was in recorded.items() if current.get(name) != was
    ]
    return problems + [
        f"{name}: new, and required"
        for name, now in current.items()
        if name not in recorded and now.endswith(REQUIRED) and name.rpartition(" ")[0] in recorded
    ]


def python():
    for module in (import_module(f"jepa_memory{name}") for name in _MODULES):
        for name in module.__all__:
            value, path = getattr(module, name), f"python {module.__name__}.{name}"
            yield from _class(path, value) if inspect.isclass(value) else _function(path, value)


def _class(path, cls):
    bases = [base.__name__ for base in cls.__bases__ if base.__name__ in jepa_memory.__all__ or _is_error(base)]
    yield path, f"class({', '.join(bases)})"
    if _is_error(cls):
        return
    only = _ONLY.get(cls.__name__)
    fields = {field.name: field for field in dataclasses.fields(cls)} if dataclasses.is_dataclass(cls) else {}
    constructor = [] if fields or cls is jepa_memory.External else ["__init__"]
    members = {*constructor, *fields, *(name for name in dir(cls) if name[0] != "_")} if only is None else only
    for name in set(members) - _INTERNAL:
        if name in fields:
            yield f"{path}.{name}", "field"
            if cls.__name__ in _BUILT_BY_USERS:
                argument = inspect.signature(cls).parameters[name]
                yield f"{path} {name}", REQUIRED if argument.default is argument.empty else "optional"
        elif (member := getattr(cls, name, None)) is None:
            continue  # reported as removed
        elif isinstance(member, property):
            yield f"{path}.{name}", "property"
        else:
            yield from _function(f"{path}.{name}", member)


def _is_error(cls):
    return issubclass(cls, Exception)


def _function(path, function):
    yield path, "coroutine" if inspect.iscoroutinefunction(function) else "function"
    parameters = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    for position, each in enumerate(parameters):
        place = f"position {position}" if each.kind == each.POSITIONAL_OR_KEYWORD else each.kind.description
        required = each.default is each.empty and each.kind != each.VAR_KEYWORD
        yield f"{path} {each.name}", f"{place}, {REQUIRED if required else _default(each.default)}"


def _default(value):
    return "optional" if value is inspect.Parameter.empty else f"default {value!r}"


def _commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}", "command"
        for position, each in enumerate(command.params):
            need = REQUIRED if each.required else _default(each.default)
            if each.param_type_name == "argument":
                yield f"command {name} #{position}", need
                continue
            takes = "flag" if each.is_flag else "values" if each.multiple else "value"
            for flag in (*each.opts, *each.secondary_opts):
                yield f"command {name} {flag}", f"{takes}, {need}"


def _configs():
    """Keys, without their values: a recipe may be tuned."""
    for file in (ROOT / "configs").rglob("*.yaml"):
        name = file.relative_to(ROOT / "configs").with_suffix("").as_posix()
        yield f"config {name}", "choice" if "/" in name else "file"
        if not name.startswith("experiment/"):
            values = OmegaConf.to_container(OmegaConf.load(file))
            for key in _keys({key: value for key, value in values.items() if key not in ("defaults", "hydra")}):
                yield f"config {name} {key}", "key"


def _keys(values):
    for key, value in values.items():
        yield from (f"{key}.{inner}" for inner in _keys(value)) if isinstance(value, dict) else [key]


def _routes():
    with jepa_memory.Memory(":memory:", checkpoint=None, llm=None) as memory:
        api = create_app(memory, Access(keys={})).openapi()

    def resolved(schema):
        schema = schema.get("anyOf", [schema])[0]
        return api["components"]["schemas"][schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema

    def body(part):
        return resolved(part.get("content", {}).get("application/json", {}).get("schema", {}))

    def returned(prefix, schema):
        for name, field in resolved(schema.get("items", schema)).get("properties", {}).items():
            yield f"{prefix}.{name}", "field"
            yield from returned(f"{prefix}.{name}", resolved(field))

    for path, methods in api["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}"), "route"
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    yield f"{route} {each['in']}.{each['name']}", REQUIRED if each["required"] else "optional"
            yield from _fields(f"{route} body.", body(operation.get("requestBody", {})))
            yield from returned(f"{route} response", body(operation["responses"]["200"]))


def _tools():
    for name, tool in TOOLS.items():
        yield f"tool {name}", "tool"
        yield from _fields(f"tool {name} ", tool.parameters())


def _fields(prefix, schema):
    for name, field in schema.get("properties", {}).items():
        types = sorted({each.get("type", "any") for each in field.get("anyOf", [field])} - {"null"})
        yield prefix + name, f"{' or '.join(types)}, {REQUIRED if name in schema.get('required', ()) else 'optional'}"


def _variables():
    """Those that the code names whole, in a string of their own."""
    for file in (ROOT / "jepa_memory").rglob("*.py"):
        for name in re.findall(r'"(JEPA_MEMORY_[A-Z_]+)"', file.read_text(encoding="utf-8")):
            yield f"variable {name}", "variable"


if __name__ == "__main__":
    current = surface()
    if RECORD.exists() and (problems := broken(json.loads(RECORD.read_text()), current)):
        sys.exit("\n".join(["Nothing was recorded, as these changes break programs that work today:", *problems]))
    RECORD.write_text(json.dumps(current, indent=0) + "\n")
    print(f"Recorded {len(current)} entries in {RECORD}.")
