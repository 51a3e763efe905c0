"""Common conditions and definitions in words, for a paper that holds no code."""

import re
from collections.abc import Mapping

from covstats.errors import FormulaError
from covstats.formula import level_name, parse
from covstats.formula.syntax import Call, Constant, Name, Node
from covstats.prose import in_sentence, listing

_BOUNDS = {
    ">=": "of {} or more",
    "<=": "of {} or less",
    ">": "above {}",
    "<": "below {}",
    "==": "of {}",
    "!=": "other than {}",
}
_DATES = {">=": "on or after", "<=": "on or before", ">": "after", "<": "before"}
_DAY = re.compile(r"\d{4}-\d\d-\d\d")


class _NoWords(Exception):
    pass


def in_words(expression: str, labels: Mapping[str, str]) -> str:
    """A noun phrase, such as "age of 18 years or more". Empty for what only code can say."""
    try:
        return _Words(labels).of(parse(expression))
    except (FormulaError, _NoWords):
        return ""


def span_in_words(expression: str, labels: Mapping[str, str]) -> str:
    """A length of time, as in "from admission until the date of death". Empty if it is not one."""
    words = _Words(labels)
    try:
        match parse(expression):
            case Call("-", (Name(end), Name(start))):
                until = words.moment(end)
            case Call("-", (Call("coalesce", (Name(end), Name(last))), Name(start))):
                until = f"{words.moment(end)} or, if none was recorded, {words.moment(last)}"
            case _:
                return ""
        return f"from {words.moment(start)} until {until}"
    except (FormulaError, _NoWords):
        return ""


class _Words:
    def __init__(self, labels: Mapping[str, str]) -> None:
        self.labels = labels

    def of(self, node: Node, within: str = "") -> str:
        match node:
            case Name(name):
                return self.column(name)[0]
            case Call("(", (inner,)):
                return self.of(inner, within)
            case Call("is.na", (Name(name),)):
                return f"no recorded {self.column(name)[0]}"
            case Call("!", (Call("is.na", (Name(name),)),)):
                return f"a recorded {self.column(name)[0]}"
            case Call("!", (Name(name),)):
                return f"no {self.column(name)[0]}"
            case Call("&" | "|" as sign, (left, right)) if within in ("", sign):
                # Words have no brackets, so "and" and "or" are never mixed.
                word = "together with" if sign == "&" else "or"
                return f"{self.of(left, sign)} {word} {self.of(right, sign)}"
            case Call("==" | "!=" as sign, (Name(name), Constant(str(level)))):
                link = "recorded as" if sign == "==" else "other than"
                return f"{self.column(name)[0]} {link} “{level}”"
            case Call(sign, (Name(name), Constant(str(day)))) if sign in _DATES and _DAY.fullmatch(
                day
            ):
                return f"{self.column(name)[0]} {_DATES[sign]} {day}"
            case Call(sign, (Name(name), value)) if sign in _BOUNDS:
                quantity, unit = self.column(name)
                if sign in ("==", "!=") and not unit:  # the number is probably a code
                    raise _NoWords
                return f"{quantity} {_BOUNDS[sign].format(f'{_number(value)} {unit}'.strip())}"
            case Call("%in%", (Name(name), Call("c", values))):
                levels = listing((f"“{_level(value)}”" for value in values), "or")
                return f"{self.column(name)[0]} recorded as {levels}"
            case Call("-", (Name(later), Name(earlier))) if not within:
                return f"{self.column(later)[0]} minus {self.column(earlier)[0]}"
        raise _NoWords

    def moment(self, name: str) -> str:
        label = self.column(name)[0]
        return f"the {label}" if {"date", "time", "day", "of"} & {*label.split()} else label

    def column(self, name: str) -> tuple[str, str]:
        """Its label and its unit. Without a label, only a name that is an ordinary word will do."""
        if name not in self.labels and not (name.isalpha() and name.islower()):
            raise _NoWords
        quantity, _, unit = self.labels.get(name, name).partition(", ")
        return in_sentence(quantity), unit


def _number(node: Node) -> str:
    match node:
        case Constant(float(value)):
            return f"{value:.15g}".replace("-", "−")
        case Call("-", (Constant(float(value)),)):
            return f"−{value:.15g}"
    raise _NoWords


def _level(node: Node) -> str:
    if not isinstance(node, Constant):
        raise _NoWords
    return level_name(node.value)
