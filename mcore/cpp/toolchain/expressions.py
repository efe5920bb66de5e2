"""Where an operand ends, and which angle brackets are comparisons, without knowing any types."""

import re
from collections.abc import Container

from mcore.cpp.toolchain.outline import Outline

_PREFIX = re.compile(r"(?:\s*[-+*&!~])*\s*")
_NAME = re.compile(r"\s*(?:::\s*)?(?:template\s+)?(?P<word>\d[\w.]*(?:(?<=[eE])[-+]\w+)?|\w+)")
_KEYWORDS = {
    "new",
    "typename",
    "operator",
    "decltype",
    "requires",
    "throw",
    "not",
    "unsigned",
    "const",
}
_POSTFIX = re.compile(r"\s*(?:(?P<member>->|\.(?!\.)|(?=::))|(?P<bracket>[([{])|\+\+|--|<(?![<=]))")
_ARITHMETIC = re.compile(r"\s*[-+*/%](?!=)")
_STARTS_OPERAND = re.compile(r"\s*(?:[\w(~]|!(?!=)|::)")
_ENDS_TYPE = re.compile(r"(?:[*&]|\bconst)\s*$|^\s*(?:decltype|typename|__\w+__)\b")
_TYPE_NAME = re.compile(r"[\w\s:]*?(\w+)\s*(?:<.*>\s*)?", re.DOTALL)
_BUILT_IN = re.compile(r"\w+_t|bool|char|short|int|long|unsigned|half|float|double")
_CONNECTIVE = re.compile(r"\s*(?:&&|\|\||\?)")
_SIGN = re.compile(r"->|<<|[<>]=|&&|\|\||[<>(){};[\]]")


class Expressions:
    def __init__(self, outline: Outline, types: Container[str]) -> None:
        self._outline, self._code, self._types = outline, outline.code, types

    def operand_end(self, start: int) -> int | None:
        """The end of what a cast at `start` would apply to, or None if that is in doubt."""
        code, partner = self._code, self._outline.partner
        at = prefix.end() if (prefix := _PREFIX.match(code, start)) else start
        if not code.startswith("(", at):
            return self._after_name(at)
        end = partner[at] + 1
        if _STARTS_OPERAND.match(code, end) or self._is_type(code[at + 1 : end - 1]):
            return self.operand_end(end)
        return self._after_postfixes(end, is_name=False)

    def sum_end(self, start: int) -> int | None:
        """The same for a comparison, whose operand takes in sums and products."""
        end = self.operand_end(start)
        while end and (sign := _ARITHMETIC.match(self._code, end)):
            end = self.operand_end(sign.end())
        return end

    def may_open_a_template(self, at: int, value_end: int | None) -> bool:
        """Whether a `>` closes this `<`. In `p < q && i > n`, `q` is known to be a value."""
        is_joined = value_end and _CONNECTIVE.match(self._code, value_end)
        return not is_joined and self._closing(at) is not None

    def may_close_a_template(self, at: int, after_a_value: bool) -> bool:
        """Whether a `<` is open at this `>`. In `i < n && p > q`, `p` is known to be a value."""
        code, depth, skipped = self._code, 0, 0
        start = max(self._outline.enclosing(at), code.rfind(";", 0, at)) + 1
        for sign in _SIGN.finditer(code, start, at):
            if sign.start() < skipped:
                continue
            if sign[0] in "({":
                skipped = self._outline.partner[sign.start()]
            elif sign[0] in ("&&", "||") and after_a_value:
                depth = 0
            else:
                depth = max(depth + (sign[0] == "<") - (sign[0] == ">"), 0)
        return depth > 0

    def _is_type(self, text: str) -> bool:
        if _ENDS_TYPE.search(text):
            return True
        name = _TYPE_NAME.fullmatch(text)
        return name is not None and (name[1] in self._types or bool(_BUILT_IN.fullmatch(name[1])))

    def _after_name(self, at: int) -> int | None:
        name = _NAME.match(self._code, at)
        if not name or name["word"] in _KEYWORDS:
            return None
        return self._after_postfixes(name.end(), is_name=not name["word"][0].isdigit())

    def _after_postfixes(self, at: int, is_name: bool) -> int | None:
        code = self._code
        if not (found := _POSTFIX.match(code, at)):
            return None if _NAME.match(code, at) else at
        if found["member"] is not None:
            return self._after_name(found.end())
        if found["bracket"] == "{" and not is_name:
            return at
        if found["bracket"] or found[0].endswith("<"):
            closing = self._closing(found.end() - 1) if is_name or found["bracket"] else None
            if closing is None:  # A `<` that is never closed is a comparison.
                return None if found["bracket"] else at
            return self._after_postfixes(closing + 1, is_name=not found["bracket"])
        return self._after_postfixes(found.end(), is_name=False)

    def _closing(self, start: int) -> int | None:
        """The other end of any kind of bracket, within its statement."""
        code, partner = self._code, self._outline.partner
        if code[start] in "({":
            return partner[start]
        pair, depth, at = "<>" if code[start] == "<" else "[]", 0, start
        while (sign := _SIGN.search(code, at)) and sign[0] not in ";)}":
            depth += (sign[0] == pair[0]) - (sign[0] == pair[1])
            if not depth:
                return sign.start()
            at = partner[sign.start()] + 1 if sign[0] in "({" else sign.end()
        return None
