"""Random well-typed expressions, and a C compiler to hold them against."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

INT_MAX = 2**63 - 1
EDGES = (
    0,
    1,
    -1,
    2,
    -2,
    3,
    7,
    -7,
    256,
    2**31,
    -(2**31),
    2**32,
    2**53 + 1,
    2**62,
    INT_MAX,
    -INT_MAX,
    -INT_MAX - 1,
)
FLOATS = (0.0, 0.5, -0.5, 3.0, -2.25, 1e-300, 1e300, 2.0**53, 2.0**63)
LANGUAGES = {"c": ["cc", "-x", "c", "-std=c99"], "c++": ["c++", "-x", "c++", "-std=c++11"]}
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-Wshadow"]

needs_compilers = pytest.mark.skipif(
    not (shutil.which("cc") and shutil.which("c++")), reason="needs a C and a C++ compiler"
)


class Expressions:
    """Draws the text of expressions over the given names."""

    def __init__(self, random, integers, floats=(), categories=None, conditions=(), constants=EDGES):
        self.random, self.integers, self.floats = random, list(integers), list(floats)
        self.categories, self.conditions, self.constants = categories or {}, list(conditions), constants

    def integer(self, depth):
        pick = self.random.choice
        if depth <= 0:
            return pick(self.integers) if self.random.random() < 0.6 else f"({pick(self.constants)})"
        a, b = self.integer(depth - 1), self.integer(self.random.randrange(depth))
        return pick(
            [
                *(f"({a} {op} {b})" for op in ("+", "-", "*", "//", "%")),
                *(f"{name}({a}, {b})" for name in ("min", "max", "ceil_div")),
                f"abs({a})",
                f"(-{a})",
                f"({a} if {self.condition(depth - 2)} else {b})",
                f"({self.condition(depth - 2)} * {b})",
            ]
        )

    def real(self, depth):
        pick = self.random.choice
        if depth <= 0:
            return pick(self.floats) if self.floats and self.random.random() < 0.6 else f"({pick(FLOATS)})"
        a, b = self.real(depth - 1), pick([self.real, self.integer])(self.random.randrange(depth))
        return pick(
            [
                *(f"({a} {op} {b})" for op in "+-*/"),
                f"({b} / {self.integer(depth - 1)})",
                f"min({a}, {b})",
                f"max({b}, {a}, 1)",
                f"log2({self.integer(depth - 1)})",
                f"abs({a})",
                f"(-{a})",
                f"({a} if {self.condition(depth - 2)} else {self.real(0)})",
            ]
        )

    def condition(self, depth):
        pick = self.random.choice
        if depth > 0 and self.random.random() < 0.5:
            a, b = self.condition(depth - 1), self.condition(depth - 1)
            return pick([f"({a} and {b})", f"({a} or {b})", f"(not {a})", f"({a} != {b})"])
        op, number = pick(["==", "!=", "<", "<=", ">", ">="]), pick([self.integer, self.integer, self.real])
        forms = [
            f"({number(depth - 1)} {op} {pick([self.integer, number])(depth - 2)})",
            f"({pick(self.integers)} {op} {pick(self.constants)})",
            f"({self.integer(depth - 1)} % {pick([2, 4, 256])} {pick(['==', '!='])} 0)",
            f"({pick(self.integers)} {pick(['in', 'not in'])} {self.random.sample(self.constants, 2)})",
        ]
        if self.categories:
            name, other = pick(list(self.categories)), pick(list(self.categories))
            values = self.categories[name]
            forms += [
                f"({name} {pick(['==', '!='])} {pick([repr(pick(values)), repr(pick(values)), other])})",
                f"({name} {pick(['in', 'not in'])} {self.random.sample(values, 2)})",
            ]
        return pick(forms + [f"({pick(self.conditions)})"] * 3 if self.conditions else forms)


@functools.cache
def _sanitiser():
    """The flags that stop a program at undefined behaviour, if this compiler can link them."""
    flags = ["-fsanitize=undefined", "-fno-sanitize-recover=all"]
    with tempfile.TemporaryDirectory() as folder:
        command = [*LANGUAGES["c"], *flags, "-", "-o", f"{folder}/probe"]
        linked = subprocess.run(command, input="int main(void) { return 0; }", text=True, capture_output=True)
    return flags if linked.returncode == 0 else []


def run_program(source, language="c", *flags, stdin=""):
    """The lines that a program prints. A warning, or undefined behaviour in C, fails the test."""
    with tempfile.TemporaryDirectory() as folder:
        program = Path(folder) / "program"
        command = [*LANGUAGES[language], *STRICT, *(_sanitiser() if language == "c" else []), *flags]
        built = subprocess.run([*command, "-", "-o", program], input=source, text=True, capture_output=True)
        assert built.returncode == 0, built.stderr
        ran = subprocess.run([program], input=stdin, text=True, capture_output=True)
        assert ran.returncode == 0, ran.stderr
    return ran.stdout.splitlines()
