"""R's syntax, from text to a tree and back. Nothing here, or after it, reaches Python's `eval`."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from covstats.errors import FormulaError

MAX_LENGTH = 200_000
MAX_DEPTH = 60

_NAME = r"(?:[^\W\d]|\.(?!\d))[\w.]*"
_TOKEN = re.compile(
    rf"""\s*(?:
      (?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)L?
    | (?P<text>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<quoted>`(?:[^`\\]|\\.)+`)
    | (?P<operator>not\s+in\b|(?:and|or|not|in)(?![\w.])|%in%|%%|%/%|::|\*\*|&&|\|\||[<>=!]=
                   |[-+*/^:~<>=!&|(),\[\]])
    | (?P<name>{_NAME})
    | (?P<stray>\S))""",
    re.VERBOSE | re.DOTALL,
)
_PYTHON_SPELLINGS = {
    "and": "&",
    "&&": "&",
    "or": "|",
    "not": "!",
    "in": "%in%",
    "**": "^",
}
_CONSTANTS = {"TRUE": True, "True": True, "FALSE": False, "False": False}
_MISSING = ("NA", "NA_real_", "NA_integer_", "NA_character_")
_CONSTANTS_OF_NUMBERS = {**dict.fromkeys(_MISSING, math.nan), "Inf": math.inf}
# The options after which T and F are R's TRUE and FALSE, whatever the columns are called.
_SWITCHES = frozenset(
    "center drop fixed ignore.case include.lowest intercept labels na.rm names ordered "  # noqa: SIM905
    "ordered_result raw right scale shortlabel sparse".split()
)
_NOT_OURS = {
    "$": "write the column's name alone, without data$",
    "[": "to pick rows use ifelse() or cohort.include(); for one quantile, quantile(x, 0.25)",
    "%": "the operators with % are %in%, %% and %/%",
}
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
# How tightly each operator binds, as in R.
_INFIX = {"~": 1, "|": 2, "&": 3, **dict.fromkeys(_COMPARISONS, 5), "+": 6, "-": 6, "*": 7, "/": 7}
_INFIX |= {"||": 2, "%in%": 8, "not in": 8, "%%": 8, "%/%": 8, ":": 9, "^": 11}
_PREFIX = {"~": 1, "!": 4, "-": 10, "+": 10}


@dataclass(frozen=True)
class Name:
    name: str

    def __str__(self) -> str:
        return _written_name(self.name)


@dataclass(frozen=True)
class Constant:
    value: float | bool | str
    symbol: str = field(default="", compare=False)  # such as pi or T, which R keeps in names

    def __str__(self) -> str:
        if self.symbol:
            return self.symbol
        if isinstance(self.value, str):
            return _quote(self.value, '"')
        if isinstance(self.value, bool):
            return str(self.value).upper()
        return repr(self.value).removesuffix(".0").replace("nan", "NA").replace("inf", "Inf")


@dataclass(frozen=True)
class Call:
    """A function or an operator with its arguments. Brackets are the function `(`, as in R."""

    function: str
    args: tuple[Node, ...]
    keywords: tuple[tuple[str, Node], ...] = ()
    own: Callable[..., Any] | None = field(default=None, compare=False)  # the analyst's function
    package: str = field(default="", compare=False)  # such as splines::, which R keeps in names

    @property
    def children(self) -> tuple[Node, ...]:
        return self.args + tuple(value for _, value in self.keywords)

    @functools.cached_property
    def depth(self) -> int:
        return 1 + max((c.depth for c in self.children if isinstance(c, Call)), default=0)

    def __str__(self) -> str:
        args = [str(arg) for arg in self.args]
        if self.function in _PREFIX and len(args) == 1:
            return self.function + args[0]
        if self.function in _INFIX:
            return (self.function if self.function in "^:" else f" {self.function} ").join(args)
        args += [f"{key} = {value}" for key, value in self.keywords]
        return f"{self.package}{self.function.removesuffix('(')}({', '.join(args)})"


Node = Name | Constant | Call
TRUE, FALSE = Constant(True), Constant(False)


@functools.lru_cache(32_768)  # more than a formula can have terms
def _written_name(name: str) -> str:
    reserved = name in _CONSTANTS | _CONSTANTS_OF_NUMBERS | _PYTHON_SPELLINGS
    return name if re.fullmatch(_NAME, name) and not reserved else _quote(name, "`")


def parse(text: str) -> Node:
    if not isinstance(text, str):
        raise FormulaError(
            f"A formula or expression is written as text, not {type(text).__name__}."
        )
    if len(text) > MAX_LENGTH:
        raise FormulaError(f"A formula or expression holds at most {MAX_LENGTH:,} characters.")
    return _parse(text)


def walk(node: Node) -> Iterator[Node]:
    yield node
    if isinstance(node, Call):
        for child in node.children:
            yield from walk(child)


def columns_in(*nodes: Node) -> list[str]:
    """The columns that the expressions read, in order of first use."""
    names = (part.name for node in nodes for part in walk(node) if isinstance(part, Name))
    return list(dict.fromkeys(names))


def renamed(node: Node, new_name: Callable[[str], str]) -> Node:
    """The expression with each column under its new name."""
    if not isinstance(node, Call):
        return Name(new_name(node.name)) if isinstance(node, Name) else node
    args = tuple(renamed(arg, new_name) for arg in node.args)
    keywords = tuple((key, renamed(value, new_name)) for key, value in node.keywords)
    return replace(node, args=args, keywords=keywords)


def is_call(node: Node | None, *functions: str) -> bool:
    return isinstance(node, Call) and node.function in functions


def listed(values: Iterable[float | str]) -> Node:
    """Numbers or texts as `c(...)`, or one alone as itself."""
    items = tuple(Constant(value if isinstance(value, str) else float(value)) for value in values)
    return items[0] if len(items) == 1 else Call("c", items)


def _quote(text: str, mark: str) -> str:
    return mark + text.replace("\\", "\\\\").replace(mark, "\\" + mark) + mark


@functools.lru_cache(maxsize=256)
def _parse(text: str) -> Node:
    parser = _Parser(text)
    tree = parser.expression(0, depth=0)
    parser.expect("")
    return tree


class _Parser:
    """Precedence climbing over (kind, text, position) tokens."""

    def __init__(self, text: str) -> None:
        self.text = text.rstrip()
        self.tokens: list[tuple[str, str, int]] = []
        for match in _TOKEN.finditer(self.text):
            kind = str(match.lastgroup)
            word = match[kind]
            if kind == "operator":
                word = _PYTHON_SPELLINGS.get(word, " ".join(word.split()))
            self.tokens.append((kind, word, match.start(kind)))
            if kind == "stray":
                break
        self.tokens.append(("operator", "", len(self.text)))
        self.position = 0
        self.among_terms = False  # right of a formula's ~, and outside any function

    def expression(self, floor: int, depth: int) -> Node:
        self.check_depth(depth)
        left = self.operand(depth)
        while _INFIX.get(operator := self.operator(), 0) > floor:
            self.position += 1
            self.among_terms |= operator == "~" and not depth
            binding = _INFIX[operator] - (operator == "^")  # powers group from the right
            operands = [left, self.expression(binding, depth + 1)]
            # A run such as a + b + c stays flat, so that long formulas are not deep.
            while operator in ("+", "-", "&", "|") and self.accept(operator):
                operands.append(self.expression(binding, depth + 1))
            if operator in _COMPARISONS and isinstance(left, Call) and is_call(left, *_COMPARISONS):
                left = Call("&", (left, Call(operator, (left.args[1], operands[1]))))
                if self.operator() in _COMPARISONS:
                    self.fail("join further comparisons with &")
            else:
                left = Call(operator, tuple(operands))
            self.check_depth(left.depth)
        return left

    def operand(self, depth: int) -> Node:
        kind, word, _ = self.tokens[self.position]
        if kind == "stray" or (kind == "operator" and word not in (*_PREFIX, "(", "[")):
            self.fail("expected a column, a number or quoted text")
        self.position += 1
        if kind == "number":
            return Constant(float(word))
        if kind in ("text", "quoted"):
            unquoted = re.sub(r"\\([\\'\"`])", r"\1", word[1:-1])
            return Constant(unquoted) if kind == "text" else Name(unquoted)
        if kind == "name":
            if self.accept("::"):
                call = self.operand(depth + 1) if self.operator(ahead=1) == "(" else None
                if not isinstance(call, Call):
                    self.fail("expected a function after ::")
                return replace(call, package=f"{word}::")
            if self.accept("("):
                return self.call(word, ")", depth)
            constants = _CONSTANTS | _CONSTANTS_OF_NUMBERS
            return Constant(constants[word]) if word in constants else Name(word)
        if word == "[":
            return self.call("c", "]", depth)
        if word == "(":
            inner = self.call("(", ")", depth)
            return inner if len(inner.children) == 1 else Call("c", inner.args, inner.keywords)
        return Call(word, (self.expression(_PREFIX[word], depth + 1),))

    def call(self, function: str, closing: str, depth: int) -> Call:
        args: list[Node] = []
        keywords: list[tuple[str, Node]] = []
        outside, self.among_terms = self.among_terms, self.among_terms and function == "("
        while not self.accept(closing):
            kind, word, _ = self.tokens[self.position]
            if kind == "name" and function != "(" and self.operator(ahead=1) == "=":
                self.position += 2
                value = self.expression(1, depth + 1)
                if word in _SWITCHES and value in (Name("T"), Name("F")):
                    value = Constant(value == Name("T"), str(value))
                keywords.append((word, value))
            else:
                args.append(self.expression(0 if function == "case_when" else 1, depth + 1))
            if not self.accept(","):
                self.expect(closing)
                break
        self.among_terms = outside
        return Call(function, tuple(args), tuple(keywords))

    def operator(self, ahead: int = 0) -> str:
        kind, word, _ = self.tokens[min(self.position + ahead, len(self.tokens) - 1)]
        if word == "||" and not self.among_terms:  # only random effects tell it from |
            word = "|"
        return word if kind == "operator" else "?"

    def accept(self, operator: str) -> bool:
        found = self.operator() == operator
        self.position += found
        return found

    def expect(self, operator: str) -> None:
        if self.operator() == "=":
            self.fail("write == to compare")
        if advice := _NOT_OURS.get(self.tokens[self.position][1]):
            self.fail(advice)
        if not self.accept(operator):
            wanted = f"{operator!r} or an operator" if operator else "an operator"
            self.fail(f"expected {wanted}. Put a name with spaces or symbols in `backticks`")

    def check_depth(self, depth: int) -> None:
        if depth > MAX_DEPTH:
            raise FormulaError(f"A formula or expression nests at most {MAX_DEPTH} deep.")

    def fail(self, advice: str) -> NoReturn:
        at = self.tokens[self.position][2]
        where = f"at {self.text[at : at + 20]!r}" if at < len(self.text) else "at its end"
        raise FormulaError(
            f"Cannot read {self.text[max(at - 60, 0) : at + 60]!r} {where}: {advice}."
        )
