"""Joining the front end's files into one script and one style sheet.

A report that stands alone has nowhere to import from, and the app loads in one round trip. The modules keep to
`import { a, b } from "./file.js";` and `export` before a declaration, which ESLint checks.
"""

import posixpath
import re
from importlib.resources import files

_IMPORT = re.compile(r'^import (\{[^}]*\}) from "([^"]+)";$', re.MULTILINE)
_EXPORT = re.compile(r"^export ((?:async function|function|class|const) (\w+))", re.MULTILINE)
_STYLE_IMPORT = re.compile(r'^@import "([^"]+)";$', re.MULTILINE)


def text_of(path: str) -> str:
    return files(__package__).joinpath(*path.split("/")).read_text(encoding="utf-8")


def script_of(entry: str) -> str:
    """The module `entry`, after all that it imports. Each of those keeps a scope of its own."""
    scopes: dict[str, str] = {}

    def linked(path: str, importers: tuple[str, ...]) -> str:
        def imported(found: re.Match[str]) -> str:
            other = _beside(path, found[2])
            if other in importers:
                raise ValueError(f"{path} and {other} import each other")
            if other not in scopes:
                source = linked(other, (*importers, path))
                names = ", ".join(name for _, name in _EXPORT.findall(source))
                body = _EXPORT.sub(r"\1", source)
                scopes[other] = f'modules["{other}"] = (() => {{\n{body}return {{ {names} }};\n}})();\n'
            return f'const {found[1]} = modules["{other}"];'

        return _IMPORT.sub(imported, text_of(path))

    main = linked(entry, ())
    return "\n".join(["const modules = {};", *scopes.values(), main])


def style_of(entry: str) -> str:
    return _STYLE_IMPORT.sub(lambda found: style_of(_beside(entry, found[1])), text_of(entry))


def _beside(path: str, reference: str) -> str:
    return posixpath.normpath(posixpath.join(posixpath.dirname(path), reference))
