"""One generated C++ function, which sends its arguments to Python."""

UNWATCHED = '__attribute__((no_sanitize("thread")))'
"""`MCORE_UNWATCHED`, for text that is added after preprocessing."""


def template_head(parameters: list[str]) -> str:
    return f"template <{', '.join(parameters)}> " if parameters else ""


def pointer_targets(name: str) -> list[str]:
    """Overloads that fit any pointer to a function whose first parameter is a reference.

    Stubs have wider parameters than the toolkit's functions, so no stub fits such a pointer. A call
    never deduces a reference for a parameter that is passed by value, so it never picks these.
    """
    return [
        f"template <{explicit}, class First, class... Rest> requires std::is_reference_v<First> "
        f"void {name}(First first, Rest... rest) {{ {name}{passed}(first, rest...); }}"
        for explicit, passed in (("class = void, class = void", ""), ("class T, bool b", "<T, b>"))
    ]


class Stub:
    """Its parameters are added one at a time, and `declarations` then gives the C++."""

    def __init__(self, callee: str) -> None:
        self._callee = f'"{callee}"'
        self.types: list[str] = []
        """Template parameters that always come first."""
        self.values: list[str] = []
        """Template parameters that may follow the types of the operands."""
        self.deduced: list[str] = []
        """Template parameters that come last, since a call never writes them out."""
        self.sent: list[str] = []
        """The arguments of the message, as C++ expressions."""
        self._ranks: list[str] = []
        """Template parameters of records that have no default, such as a number of dimensions."""
        self._parameters: list[tuple[str, str]] = []
        self._result, self._body = "void", ""

    def take(self, kind: str, declarator: str) -> None:
        self._parameters.append((kind, declarator))

    def deduce(self, parameter: str, prefix: str) -> str:
        """Add a template parameter of a record. A braced argument leaves it at its default."""
        kind, name, *default = parameter.split()
        if kind == "class":
            default = ["= mcore::Inferred"]
        (self.deduced if default else self._ranks).append(" ".join([kind, prefix + name, *default]))
        return prefix + name

    def give(self, result: str, in_last_parameter: bool) -> None:
        """Return Python's result, or store it in one more parameter."""
        call = f"mcore::call<{result}>({', '.join([self._callee, *self.sent])});"
        if in_last_parameter:
            self.take(f"{result}&", "result")
            self._body = f"result = {call}"
        else:
            self._result, self._body = result, f"return {call}"

    def remember(self, result: str) -> None:
        """Keep a result that is never negative. Every block starts with fresh variables."""
        self._result = f"{UNWATCHED} {result}"
        call = f"mcore::call<{result}>({self._callee})"
        self._body = f"static {result} known = -1; return known < 0 ? known = {call} : known;"

    def store_each(self, results: list[str]) -> None:
        """Hand the items of a tuple to as many reference parameters."""
        for i, result in enumerate(results):
            self.deduced.append(f"class Out{i}")
            self.take(f"Out{i}&", f"out{i}")
            sent = ", ".join([f"int64_t({i}), mcore::Name{{{self._callee}}}", *self.sent])
            self._body += f'out{i} = mcore::call<{result}>("item", {sent});'

    def starts_local(self) -> bool:
        """Whether its first parameter is a local tensor."""
        return [kind for kind, _ in self._parameters[:1]] == ["const mcore::Local&"]

    def calls(self) -> list[tuple[object, ...]]:
        """The shapes of call that it accepts."""
        kinds = [kind for kind, _ in self._parameters]
        fewest = sum("=" not in declarator for _, declarator in self._parameters)
        explicit = tuple(each.split()[0] for each in self.values if "=" not in each)
        return [(explicit, *kinds[:count]) for count in range(fewest, len(kinds) + 1)]

    def declarations(self, name: str) -> list[str]:
        """One for each number of operand types that a call may write before its `values`."""
        parameters = ", ".join(map(" ".join, self._parameters))
        middles = [["class... Ts"]]
        if values := self._ranks + self.values:
            operands = sum("mcore::" in kind for kind, _ in self._parameters)
            middles = [["class"] * count + values for count in range(min(operands, 2) + 1)]
        return [
            f"{template_head([*self.types, *middle, *self.deduced])}"
            f"{self._result} {name}({parameters}) {{ {self._body} }}"
            for middle in middles
        ]
