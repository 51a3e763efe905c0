"""A formula's outcome and terms, with `.` spelt out and products expanded by patsy."""

from __future__ import annotations

import functools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from covstats.errors import FormulaError
from covstats.formula.expression import Source
from covstats.formula.names import Columns
from covstats.formula.outcome import is_interval, spelt_out
from covstats.formula.random_terms import RandomTerm, bar_in, groupings
from covstats.formula.syntax import Call, Constant, Name, Node, columns_in, is_call, parse, walk
from covstats.formula.time_terms import refuse_own_time

MAX_TERMS = 20_000
NO_RANDOM = (
    "Random effects such as (1 | site) are for cs.logistic, cs.poisson, cs.negative_binomial, "
    "cs.linear and cs.cox. Other regressions allow for sites with cluster=."
)

Term = tuple[Node, ...]  # the variables that are multiplied together

_DOT = Name(".")
_OPTIONS = ("cluster", "frailty", "frailty.gaussian")
_ALGEBRA = ("+", "-", "*", "/", ":", "^", "(")


@dataclass(frozen=True)
class Formula:
    outcome: Node | None
    terms: tuple[Term, ...]
    intercept: bool = True
    strata: tuple[Node, ...] = ()
    offsets: tuple[Node, ...] = ()
    cluster: Node | None = None
    frailty: Node | None = None
    random: tuple[RandomTerm, ...] = ()

    @functools.cached_property
    def variables(self) -> tuple[Node, ...]:
        """The predictors, each once."""
        return tuple(dict.fromkeys(variable for term in self.terms for variable in term))

    @property
    def columns(self) -> list[str]:
        """The columns that a prediction needs."""
        return columns_in(*self.variables, *self.strata, *self.offsets)

    def __str__(self) -> str:
        parts = [term_name(term) for term in self.terms]
        parts += [f"strata({x})" for x in self.strata] + [f"offset({x})" for x in self.offsets]
        options = {"cluster": self.cluster, "frailty": self.frailty}
        parts += [f"{option}({x})" for option, x in options.items() if x]
        parts += map(str, self.random)
        right = " + ".join(parts or ["1"]) + ("" if self.intercept else " - 1")
        return right if self.outcome is None else f"{self.outcome} ~ {right}"


def term_name(term: Sequence[Node | str]) -> str:
    return ":".join(map(str, term))


def sides(text: str) -> tuple[Node | None, Node]:
    """The outcome, if there is one, and the right-hand side. This needs no data."""
    tree = parse(text)
    if not (isinstance(tree, Call) and tree.function == "~"):
        return None, tree
    if len(tree.args) == 1:
        return None, tree.args[0]
    left, right = tree.args
    if is_interval(left):  # only the models that can read it do, and `spelt_out` refuses it
        return left, right
    return spelt_out(left) if isinstance(left, Call) and left.function == "Surv" else left, right


def take_option(text: str, option: str, given: str | None) -> tuple[str, str | None]:
    """The formula without its cluster() or frailty(), and the value of the option of that name.

    "y ~ x + cluster(id)" gives "y ~ x" and "id". This needs no data.
    """
    outcome, right = sides(text)
    summands = list(_summands(right, True))
    if (node := _options(summands).get(option)) is None:
        return text, given
    written = node.name if isinstance(node, Name) else str(node)
    if given not in (None, written):
        raise FormulaError(f"Give {option}({node}) or {option}={given!r}, not both.")
    names = [name for name in _OPTIONS if name.startswith(option)]
    kept = [f"{'+' if added else '-'} {s}" for s, added in summands if not is_call(s, *names)]
    return f"{outcome or ''} ~ {' '.join(kept).removeprefix('+ ') or '1'}".strip(), written


def bars_in(text: str) -> list[Call]:
    """A formula's random effects, as they were written. This needs no data."""
    return [bar for summand, _ in _summands(sides(text)[1], True) if (bar := bar_in(summand))]


def parse_formula(
    text: str, source: Source, apart: Collection[str] = (), *, random: bool = False
) -> Formula:
    """Expand `text` as R does. `.` leaves out the outcome's columns, the id and those `apart`.

    Only with `random` may it have random effects.
    """
    columns, (outcome, right) = Columns(source.columns), sides(text)
    outcome, right = outcome and columns.resolve(outcome), columns.resolve(right)
    for name in sorted(set(columns_in(right)) - {".", *columns.names}):
        source.column(name)  # raises; a misspelt `- days` would otherwise leave the real one in
    summands = list(_summands(right, True))
    specials = [part for part in walk(right) if is_call(part, "strata", "offset", *_OPTIONS)]
    bars = [bar for summand, added in summands if added and (bar := bar_in(summand))]
    if bars and not random:
        raise FormulaError(f"{NO_RANDOM} For a condition, write I({bars[0]}).")
    specials += (bar.args[-1] for bar in bars)
    taken = {*map(columns.find, apart), source.id, *columns_in(*specials, outcome or _DOT)}
    expansion = _Expansion([Name(name) for name in source.columns if name not in taken])
    terms, intercept = expansion.summed(
        (summand, added)
        for summand, added in summands
        if not (is_call(summand, "offset", *_OPTIONS) or bar_in(summand) in bars)
    )
    if frozenset([outcome]) in terms:
        raise FormulaError(f"{outcome} is the outcome, so it cannot be a predictor too.")
    ordered = [tuple(sorted(term, key=expansion.order.__getitem__)) for term in terms]
    # As in R, strata() stratifies wherever it stands, and an offset is added whatever its sign.
    strata = _arguments([variable for term in ordered for variable in term], "strata")
    offsets = _arguments([summand for summand, _ in summands], "offset")
    refuse_own_time(outcome, [*ordered, offsets], source)
    fitted = (term for term in ordered if term[1:] or not is_call(term[0], "strata"))
    names = {frozenset(term): term_name(term) for term in ordered}
    effects = _distinct([term for bar in bars for term in _random_terms(bar, expansion, names)])
    found = Formula(outcome, tuple(sorted(fitted, key=len)), intercept, strata, offsets)
    options = _options(summands)
    return replace(
        found, cluster=options.get("cluster"), frailty=options.get("frailty"), random=effects
    )


def _random_terms(
    bar: Call, expansion: _Expansion, names: Mapping[frozenset[Node], str]
) -> Iterator[RandomTerm]:
    """Those of one pair of brackets. `||` makes each effect a term, and so uncorrelated."""
    terms, intercept = expansion.summed(_summands(bar.args[0], True))
    if absent := [":".join(sorted(map(str, term))) for term in terms if term not in names]:
        raise FormulaError(
            f"A slope in ({bar}) varies about its mean, so add {' + '.join(absent)} to the "
            f"formula too. For a condition, write I({bar})."
        )
    if bar.args[2:] or not (terms or intercept):
        raise FormulaError(
            f"Cannot use ({bar}). Write (1 | site) for a random intercept, or x + (1 + x | site) "
            f"for a slope that varies about its mean. For a condition, write I({bar})."
        )
    slopes = tuple(names[term] for term in sorted(terms, key=len))
    for groups in groupings(bar.args[1]):
        if bar.function == "|":
            yield RandomTerm(groups, intercept, slopes)
            continue
        if intercept:
            yield RandomTerm(groups)
        yield from (RandomTerm(groups, False, (slope,)) for slope in slopes)


def _distinct(terms: list[RandomTerm]) -> tuple[RandomTerm, ...]:
    seen: set[tuple[frozenset[Node], str]] = set()
    for term in terms:
        own = {(frozenset(term.groups), name) for name in term.effects}
        if own & seen:
            raise FormulaError(
                f"{term} repeats a random effect of {term.name}. A term has an intercept unless "
                "it starts with 0, as in (1 | id) + (0 + x | id)."
            )
        seen |= own
    return tuple(terms)


def _options(summands: Sequence[tuple[Node, bool]]) -> dict[str, Node]:
    options: dict[str, Node] = {}
    for call, added in summands:
        if not (isinstance(call, Call) and call.function in _OPTIONS):
            continue
        option = call.function.removesuffix(".gaussian")
        settings = [*call.args[1:], *(value for key, value in call.keywords if key != "sparse")]
        if option == "frailty" and settings in ([Constant("gaussian")], [Constant("gauss")]):
            settings = []
        if settings or not call.args or not added or option in options:
            kind = " Frailties are Gaussian." if option == "frailty" else ""
            raise FormulaError(f"Cannot use {call}. Add one {option}(column).{kind}")
        options[option] = call.args[0]
    return options


def _summands(node: Node, added: bool) -> Iterator[tuple[Node, bool]]:
    if not (isinstance(node, Call) and node.function in ("+", "-")):
        yield node, added
        return
    for position, arg in enumerate(node.args):
        subtracted = node.function == "-" and (position > 0 or len(node.args) == 1)
        yield from _summands(arg, added != subtracted)


def _arguments(nodes: list[Node], function: str) -> tuple[Node, ...]:
    calls = [call for call in nodes if isinstance(call, Call) and call.function == function]
    for call in calls:
        if call.keywords or not call.args or (function == "offset" and len(call.args) > 1):
            raise FormulaError(f"Cannot use {call}. Write {function}(column).")
    return tuple(dict.fromkeys(arg for call in calls for arg in call.args))


def _check_size(terms: int) -> None:
    if terms > MAX_TERMS:
        raise FormulaError(f"This formula expands to over {MAX_TERMS:,} terms, which is the limit.")


class _Expansion:
    """Patsy does the algebra on stand-in names (v0, v1, ...), so it never sees the user's text."""

    def __init__(self, dot: list[Name]) -> None:
        self.dot = dot
        self.order: dict[Node, int] = {}  # variables by first appearance

    def summed(
        self, summands: Iterable[tuple[Node, bool]]
    ) -> tuple[dict[frozenset[Node], None], bool]:
        """The terms in order, and whether there is an intercept."""
        terms: dict[frozenset[Node], None] = {}
        intercept = True
        for summand, added in summands:
            if summand in (Constant(0.0), Constant(1.0)):
                intercept = added == (summand == Constant(1.0))
            elif added:
                terms |= dict.fromkeys(self.terms(summand))
                _check_size(len(terms))
            else:
                for term in self.terms(summand):
                    terms.pop(term, None)
        return terms, intercept

    def terms(self, node: Node) -> list[frozenset[Node]]:
        if node == _DOT:
            for name in self.dot:
                self.order.setdefault(name, len(self.order))
            return [frozenset([name]) for name in self.dot]
        description, _ = self._describe(node)
        if not is_call(node, *_ALGEBRA):
            return [frozenset([node])]
        import patsy

        try:
            expanded = patsy.ModelDesc.from_formula(f"0 + {description}").rhs_termlist
        except (patsy.PatsyError, RecursionError):
            raise FormulaError(f"Cannot expand {str(node)[:100]} into terms.") from None
        variables = list(self.order)
        return [frozenset(variables[int(f.code[1:])] for f in term.factors) for term in expanded]

    def _describe(self, node: Node) -> tuple[str, int]:
        """The node in patsy's syntax, and the most terms that it can expand to."""
        if node == _DOT:
            described = [self._describe(name)[0] for name in self.dot if name != _DOT]
            return _sum(described), len(self.dot)
        if not (isinstance(node, Call) and node.function in _ALGEBRA):
            _check_variable(node)
            return f"v{self.order.setdefault(node, len(self.order))}", 1
        if node.function == "^":
            text, size = self._describe(node.args[0])
            degree = min(_degree(node), size, 20)
            text, size = f"{text} ** {degree}", sum(math.comb(size, k + 1) for k in range(degree))
        else:
            texts, sizes = zip(*map(self._describe, node.args), strict=True)
            if node.function == "-":
                text = f"{texts[0]} - {_sum(texts[1:])}"
            else:
                text = _sum(texts) if node.function in "+(" else node.function.join(texts)
            products = {":": math.prod(sizes), "*": math.prod(sizes) + sum(sizes), "-": sizes[0]}
            size = products.get(node.function, sum(sizes))
        _check_size(size)
        return f"({text})", size


def _sum(parts: Sequence[str]) -> str:
    """Bracketed by halves, because patsy recurses once for each + in a row."""
    half = len(parts) // 2
    return f"({_sum(parts[:half])} + {_sum(parts[half:])})" if half else "".join(parts)


def _degree(power: Call) -> int:
    base, exponent = power.args
    if not is_call(base, "(") and base != _DOT:
        raise FormulaError(f"In a formula {power} is just {base}. For a power, write I({power}).")
    if not (isinstance(exponent, Constant) and exponent.value in range(1, 100)):
        raise FormulaError(f"The power in {power} must be a whole number. For arithmetic, use I().")
    return int(exponent.value)


def _check_variable(node: Node) -> None:
    if not columns_in(node):
        raise FormulaError(
            f"{node} is not a term. Put arithmetic inside I(), and names in `backticks`."
        )
    if is_call(node, "|", "||"):
        raise FormulaError(
            "Add random effects as a term in brackets, as in age + (1 | site). Put a condition "
            f"inside I(), as in I({str(node)[-60:]})."
        )
    if is_call(node, "%in%"):
        raise FormulaError(f"Write I({node}) for a condition, or a/b for nested terms.")
    if isinstance(node, Call) and not node.function[0].isalpha():
        raise FormulaError(f"Put the condition inside I(), as in I({str(node)[-60:]}).")
