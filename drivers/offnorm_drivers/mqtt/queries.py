"""RFC 9535 paths. The library parses them all, and runs all but the commonest.

It takes 2 ms to pick one of 100 tags by id. So paths made only of names, `*` and tests for
equality are run here instead, and a property test holds the two to the same results.
"""

from collections.abc import Callable

from jsonpath import JSONPath, JSONPathEnvironment, JSONPathError
from jsonpath.filter import (
    BaseExpression,
    FilterQuery,
    FloatLiteral,
    InfixExpression,
    IntegerLiteral,
    RelativeFilterQuery,
    StringLiteral,
)
from jsonpath.segments import JSONPathChildSegment, JSONPathSegment
from jsonpath.selectors import Filter, IndexSelector, NameSelector, WildcardSelector

from offnorm_drivers.mqtt.paths import Document, Finder, Match, Place, children, follow

_Step = Callable[[Document, Match], list[Match]]
_Test = tuple[bool, Place, object]  # of the child (or else the root), where, and what it equals

_STANDARD = JSONPathEnvironment(strict=True)
_LITERALS = (StringLiteral, IntegerLiteral, FloatLiteral)
_ABSENT = object()


def compile_query(path: str) -> Finder:
    try:
        query = _STANDARD.compile(path)
    except JSONPathError as error:
        where = f" at character {error.token.index + 1}" if error.token else ""
        raise ValueError(f"{error.message}{where}") from None
    except (RecursionError, OverflowError):
        raise ValueError("it is too deeply nested, or holds too large a number") from None
    assert isinstance(query, JSONPath)  # the standard has no unions of paths
    segments = list(query.segments)
    tail: Place = ()
    while segments and (key := _key(segments[-1])) is not None:
        segments, tail = segments[:-1], (key, *tail)
    steps = [step for segment in segments if (step := _quick_step(segment))]
    # A tag's value, time and quality differ only in their tails, and so share one search.
    search = "".join(map(str, segments))

    def find_quickly(document: Document) -> list[Match]:
        if (found := document.searches.get(search)) is None:
            found = [((), document.root)]
            for step in steps:
                found = [child for match in found for child in step(document, match)]
            document.searches[search] = found
        matches = []
        for place, node in found:
            if (value := follow(node, tail, _ABSENT)) is not _ABSENT:
                matches.append((place + tail, value))
        return matches

    def find(document: Document) -> list[Match]:
        if not isinstance(document.root, dict | list):  # the library would parse text again
            return []
        return [(match.parts, match.obj) for match in query.finditer(document.root)]

    return find_quickly if len(steps) == len(segments) else find


def _quick_step(segment: JSONPathSegment) -> _Step | None:
    if (key := _key(segment)) is not None:
        return _child_at(key)
    selector = _only_selector(segment)
    if isinstance(selector, WildcardSelector):
        return lambda _, match: children(match)
    if isinstance(selector, Filter) and (tests := _tests(selector.expression.expression)):
        return _children_that_pass(tests)
    return None


def _child_at(key: str | int) -> _Step:
    def step(_: Document, match: Match) -> list[Match]:
        child = follow(match[1], (key,), _ABSENT)
        return [] if child is _ABSENT else [((*match[0], key), child)]

    return step


def _children_that_pass(tests: list[_Test]) -> _Step:
    (of_child, keys, wanted), *others = sorted(tests, key=lambda test: not test[0])

    def step(document: Document, match: Match) -> list[Match]:
        if of_child:
            found = document.children_by(match, keys).get(wanted, [])
        else:
            found = children(match) if _holds(document.root, keys, wanted) else []
        for own, at, value in others:
            found = [m for m in found if _holds(m[1] if own else document.root, at, value)]
        return found

    return step


def _holds(node: object, keys: Place, wanted: object) -> bool:
    held = follow(node, keys)
    return held == wanted and not isinstance(held, bool)


def _tests(expression: BaseExpression) -> list[_Test] | None:
    """The parts of a filter such as `@.id=='P' && $.node=='hall'`; None for any other kind."""
    if not isinstance(expression, InfixExpression):
        return None
    left, right = expression.left, expression.right
    if expression.operator == "&&":
        first, second = _tests(left), _tests(right)
        return first + second if first and second else None
    if isinstance(left, _LITERALS):
        left, right = right, left
    if (
        expression.operator == "=="
        and isinstance(left, FilterQuery)
        and isinstance(right, _LITERALS)
    ):
        keys = tuple(key for part in left.path.segments if (key := _key(part)) is not None)
        if len(keys) == len(left.path.segments):
            return [(isinstance(left, RelativeFilterQuery), keys, right.value)]
    return None


def _key(segment: JSONPathSegment) -> str | int | None:
    selector = _only_selector(segment)
    if isinstance(selector, IndexSelector) and selector.index >= 0:
        return selector.index
    return selector.name if isinstance(selector, NameSelector) else None


def _only_selector(segment: JSONPathSegment) -> object:
    is_plain = isinstance(segment, JSONPathChildSegment) and len(segment.selectors) == 1
    return segment.selectors[0] if is_plain else None
