"""A formula's text, checked to be nothing but arithmetic, and its value over arrays."""

import ast
import re
from collections.abc import Callable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from simpleeval import SimpleEval

Floats = NDArray[np.float64]

DEEPEST = 120
_CALLED = "abs", "min", "max", "rate"
_ALLOWED = "write numbers, signals, + - * / % **, comparisons, and, or, not, abs, min, max and rate"
_QUOTING = (
    """a signal's name with anything but letters, digits and _ needs quotes: '"Flow m3/h" / 60'"""
)
# How PLCs, spreadsheets and C write an operator, and how a formula does
_RESPELLINGS = {
    r"(?<![<>=!:])=(?![=<>])|={3}": "==",
    "<>|≠": "!=",
    "=<|≤": "<=",
    "=>|≥": ">=",
    r"\b(AND|And)\b|&&": "and",
    r"\b(OR|Or)\b|\|\|": "or",
    r"\b(NOT|Not)\b|!(?!=)": "not",
    r"\b(MOD|Mod|mod)\b": "%",
    "[\u00d7·]": "*",
    "÷": "/",
    "[\u2212\u2013]": "-",
}


def _strict(operation: Callable[..., Any]) -> Callable[..., Floats]:
    """Unknown wherever an operand is, or the result is undefined, even for a comparison."""

    def apply(*operands: Floats) -> Floats:
        result = operation(*operands)
        known = reduce(np.logical_and, map(np.isfinite, operands), np.isfinite(result))
        return np.where(known, result, np.nan)

    return apply


_OPERATORS: dict[type[ast.AST], Callable[..., Floats]] = {
    kind: _strict(operation)
    for kind, operation in {
        ast.Add: np.add,
        ast.Sub: np.subtract,
        ast.Mult: np.multiply,
        ast.Div: np.divide,
        ast.Mod: np.mod,
        ast.Pow: np.float_power,
        ast.UAdd: np.positive,
        ast.USub: np.negative,
        ast.Not: np.logical_not,
        ast.Lt: np.less,
        ast.LtE: np.less_equal,
        ast.Gt: np.greater,
        ast.GtE: np.greater_equal,
        ast.Eq: np.equal,
        ast.NotEq: np.not_equal,
    }.items()
}
_FUNCTIONS = {
    "abs": _strict(np.abs),
    "min": _strict(lambda *operands: reduce(np.minimum, operands)),
    "max": _strict(lambda *operands: reduce(np.maximum, operands)),
    "And": _strict(lambda *operands: reduce(np.logical_and, operands)),
    "Or": _strict(lambda *operands: reduce(np.logical_or, operands)),
}


class Term(NamedTuple):
    signal: str
    is_rate: bool


class Expression:
    def __init__(self, text: str) -> None:
        """Raises ValueError with the cause."""
        self._text, self.terms = text.strip(), list[Term]()
        try:
            tree = ast.parse(self._text, mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            where = f" at character {at}" if (at := getattr(error, "offset", None)) else ""
            remedy = _respelling(self._text) or f"{_ALLOWED}; {_QUOTING}"
            raise ValueError(f"cannot be read{where}; {remedy}") from None
        # Python would take the end of `speed #2` for a comment.
        if b"#" in self._text.encode()[tree.end_col_offset :]:
            raise ValueError(f"has a # outside quotes; {_QUOTING}")
        self._tree = self._checked(tree, 0)
        if not self.terms:
            raise ValueError("names no signal, so it would never have a reading")
        self._evaluator = SimpleEval(_OPERATORS, _FUNCTIONS, {}, allowed_attrs={})

    @property
    def meaning(self) -> str:
        """The same however it is spaced or bracketed."""
        return f"{ast.unparse(self._tree)} of {[tuple(term) for term in self.terms]}"

    @property
    def is_yes_or_no(self) -> bool:
        match self._tree:
            case ast.Call(ast.Name("And" | "Or")) | ast.UnaryOp(ast.Not()):
                return True
        return False

    def evaluate(self, values: Mapping[Term, Floats]) -> Floats:
        self._evaluator.names = {f"t{at}": values[term] for at, term in enumerate(self.terms)}
        with np.errstate(all="ignore"):
            return _OPERATORS[ast.Add](self._evaluator.eval(self._text, self._tree), 0.0)  # no -0

    def _checked(self, node: ast.expr, depth: int) -> ast.expr:
        """The same in a form that works on arrays, where Python's `and` and `a < b < c` do not."""
        if depth > DEEPEST:
            raise ValueError(f"is more than {DEEPEST} operations deep; split it into several")

        def inner(*nodes: ast.expr) -> list[ast.expr]:
            return [self._checked(one, depth + 1) for one in nodes]

        if (name := self._signal_name(node)) is not None:
            return self._term(Term(name, is_rate=False))
        match node:
            case ast.Constant(value=int() | float() as number) if abs(number) < 1e308:
                return ast.Constant(float(number))
            case ast.BinOp(left, operator, right) if type(operator) in _OPERATORS:
                left, right = inner(left, right)
                return ast.BinOp(left, operator, right)
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return ast.UnaryOp(sign, inner(operand)[0])
            case ast.BoolOp(word, operands):
                return _call(type(word).__name__, inner(*operands))
            case ast.Compare(left, tests, rest) if all(type(test) in _OPERATORS for test in tests):
                if any(
                    isinstance(part, ast.Compare) for one in rest[:-1] for part in ast.walk(one)
                ):
                    raise ValueError("has a comparison amid a chain of them; join them with and")
                pairs = zip(pairwise(inner(left, *rest)), tests, strict=True)
                return _call("And", [ast.Compare(a, [test], [b]) for (a, b), test in pairs])
            case ast.Call(ast.Name("abs"), [operand], []):
                return _call("abs", inner(operand))
            case ast.Call(ast.Name("min" | "max" as function), [_, _, *_] as operands, []):
                return _call(function, inner(*operands))
            case ast.Call(ast.Name("rate"), [operand], []) if name := self._signal_name(operand):
                return self._term(Term(name, is_rate=True))
        raise ValueError(f"`{ast.get_source_segment(self._text, node)}` {_mistake(node)}")

    def _signal_name(self, node: ast.expr) -> str | None:
        if isinstance(node, ast.Name):  # as it was written, since Python turns µ into μ
            return ast.get_source_segment(self._text, node)
        return node.value if isinstance(node, ast.Constant) and type(node.value) is str else None

    def _term(self, term: Term) -> ast.expr:
        if term not in self.terms:
            self.terms.append(term)
        return ast.Name(f"t{self.terms.index(term)}")


def _call(function: str, operands: list[ast.expr]) -> ast.expr:
    return ast.Call(ast.Name(function), operands, [])


def _respelling(text: str) -> str | None:
    """What to write for other languages' operators, if that is all that keeps it from parsing."""
    advice, text = [], re.sub(r"\"[^\"]*\"|'[^']*'", "''", text)
    for pattern, operator in _RESPELLINGS.items():
        if found := re.search(pattern, text):
            advice.append(f"{operator} for {found[0]}")
            text = re.sub(pattern, f" {operator} ", text)
    try:
        ast.parse(text.strip(), mode="eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None
    return f"write {', '.join(advice)}" if advice else None


def _mistake(node: ast.expr) -> str:
    match node:
        case ast.Call(ast.Name(function)) if function.lower() in ("sqrt", "pow", "power", "expt"):
            return "is not arithmetic; write ** for a power, and x ** 0.5 for a square root"
        case ast.Call(ast.Name(function)) if function.lower() in ("and", "or", "not"):
            return "is not arithmetic; write a and b, a or b, or not a"
        case ast.Call(ast.Name(function)) if (
            function.lower() in _CALLED and function not in _CALLED
        ):
            return f"is not arithmetic; write {function.lower()} for {function}"
        case ast.BinOp(op=ast.BitAnd() | ast.BitOr()):
            return "is not arithmetic; write and for &, or for |"
        case ast.BinOp(op=ast.BitXor()):
            return "is not arithmetic; write ** for a power"
        case ast.Constant(value=int() | float()):
            return "is too large"
        case ast.Tuple():
            return "is a list; write decimals with a point"
        case ast.Attribute() | ast.Subscript():
            return f"is not arithmetic; {_QUOTING}"
        case ast.Call(ast.Name("rate")):
            return "needs the name of one signal, which may be another formula"
        case ast.Call(ast.Name("abs")):
            return "needs one value"
        case ast.Call(ast.Name("min" | "max")):
            return "needs two or more values"
    return f"is not arithmetic; {_ALLOWED}"
