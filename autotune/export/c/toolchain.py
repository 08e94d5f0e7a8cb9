"""Conditions on versions, as the preprocessor of the user's build decides them."""

import ast
import re
from collections.abc import Mapping

from autotune.export.c.syntax import comment
from autotune.expr import TOOLCHAIN, Expr
from autotune.expr.to_c import AND, Code, Scope, condition, connect, to_c
from autotune.table import Tool


def tools_read(expr: Expr) -> list[str]:
    return sorted(name for name in expr.names if name.startswith(TOOLCHAIN))


def version_macros(tools: Mapping[str, Tool], scope: Scope) -> list[str]:
    """Return a macro for the version of each tool, which is negative if the version is unknown."""
    if not tools:
        return []
    pack = f"{scope.prefix.upper()}VERSION"
    lines = [f"#define {pack}(major, minor, patch) (((major) * 1000000LL + (minor)) * 1000000LL + (patch))"]
    for name, tool in sorted(tools.items()):
        macro = scope.spelling[TOOLCHAIN + name]
        if tool.macros:
            needed = dict.fromkeys(re.findall(r"\b[A-Za-z_]\w*", " ".join(tool.macros)))
            source = f"Include {tool.header} first" if tool.header else "Define its macros first"
            lines += [
                *comment(f"The version of {name} in this build. {source}: an unknown version is never good."),
                f"#if {' && '.join(f'defined({each})' for each in needed) or 1}",
                f"#define {macro} {pack}({', '.join((*tool.macros, '0', '0')[:3])})",
                "#else",
                f"#define {macro} (-1)",
                "#endif",
            ]
        else:
            at = tool.version
            note = f"No macro gives the version of {name}. This is the one measured, unless you define"
            lines += [
                *comment(f"{note} another."),
                f"#ifndef {macro}",
                f"#define {macro} {f'{pack}({at.major}, {at.minor}, {at.patch})' if at else '(-1)'}",
                "#endif",
            ]
    return [*lines, ""]


def known(expr: Expr, scope: Scope) -> Code:
    """Return the condition that every version that `expr` reads is known."""
    return connect(AND, [condition(f"{scope.spelling[name]} >= 0") for name in tools_read(expr)])


def versioned_condition(expr: Expr, scope: Scope) -> Code:
    """Return a condition in C, which is false if it reads an unknown version."""
    return connect(AND, [known(expr, scope), to_c(expr, scope)])


def split(expr: Expr, scope: Scope) -> tuple[Code, Code]:
    """Return a condition as two that must both hold: one for the preprocessor and one for run time."""
    early, late = [known(expr, scope)], list[Code]()
    for part in _conjuncts(expr.tree):
        (early if _only_versions(part) else late).append(to_c(Expr.of(part), scope))
    return connect(AND, early), connect(AND, late)


def _conjuncts(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BoolOp) and isinstance(node.op, ast.And):
        return [part for each in node.values for part in _conjuncts(each)]
    return [node]


def _only_versions(node: ast.expr) -> bool:
    match node:
        case ast.BoolOp():
            return all(map(_only_versions, node.values))
        case ast.UnaryOp(op=ast.Not()):
            return _only_versions(node.operand)
        case ast.Compare():
            sides = (node.left, node.comparators[0])
            return any(isinstance(side, ast.Name) and side.id.startswith(TOOLCHAIN) for side in sides)
    return False
