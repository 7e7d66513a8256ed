"""Running a lark grammar: built on first use, bounded, and with errors that say where."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tiphys.controller.expressions.errors import Failure, abridged
from tiphys.controller.expressions.limits import MAX_TOKENS, LimitExceeded, check_source

if TYPE_CHECKING:
    import lark


class Grammar:
    """`builder` has a method for each rule, which takes the rule's children and runs as soon as they are parsed."""

    def __init__(self, rules: str, builder: object = None, max_tokens: int = MAX_TOKENS) -> None:
        self._rules = rules
        self._builder = builder
        self._max_tokens = max_tokens

    @cached_property
    def _parser(self) -> "lark.Lark":
        import lark

        builder: Any = None if self._builder is None else _BuilderAdapter(self._builder)
        return lark.Lark(self._rules, parser="lalr", transformer=builder, maybe_placeholders=True)

    def parse(self, source: str) -> Any:
        import lark

        check_source(source)
        try:
            parser: Any = self._parser.parse_interactive(source)
            for count, _ in enumerate(parser.iter_parse()):
                if count >= self._max_tokens:
                    raise LimitExceeded(f"longer than the limit of {self._max_tokens:,} tokens")
            return parser.feed_eof()
        except lark.UnexpectedToken as error:
            if error.token.type == "$END":
                raise Failure("unexpected end of expression", len(source)) from None
            raise Failure(f"unexpected '{abridged(error.token, 40)}'", error.token.start_pos) from None
        except lark.UnexpectedCharacters as error:
            reason = "unclosed string" if error.char in "'\"`" else f"unexpected '{error.char}'"
            raise Failure(reason, error.pos_in_stream) from None


class _BuilderAdapter:
    """Hands a rule's children over as separate arguments, without importing lark to decorate the builder."""

    def __init__(self, builder: object) -> None:
        self._builder = builder

    def __getattr__(self, rule: str) -> Callable[[list[Any]], Any]:
        if rule.startswith("_"):
            raise AttributeError(rule)
        method = getattr(self._builder, rule)
        return lambda children: method(*children)
