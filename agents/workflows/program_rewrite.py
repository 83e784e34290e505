"""Rewrite the idioms that Monty would run differently from Python, keeping each on its line.

Monty cannot pause for a tool inside a function that a built-in calls, so `key=`, `map` and `filter`
become comprehensions. It runs a generator expression to its end, which would make calls that Python
never makes, so those of `next`, `any` and `all` get a condition that stops them.
"""

import ast
from collections.abc import Collection

_PAIRS = "[(KEY(item__), item__) for item__ in ITEMS]"
_BY_KEY = f"FUNCTION({_PAIRS}, key=lambda pair__: pair__[0])"
_IN_PLACE = "(lambda list__: [list__.clear() or list__.extend(s__) for s__ in [SORTED]][0])(ITEMS)"


def rewritten(code: str, tools: Collection[str], inputs: Collection[str]) -> str:
    tree = ast.parse(code)
    return ast.unparse(_Rewriter(tree, tools, inputs).visit(tree))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.AST, tools: Collection[str], inputs: Collection[str]) -> None:
        self._calling = set(tools)  # the functions that may call a tool
        self._taken = set(inputs)  # names that do not mean a built-in here
        for node in ast.walk(tree):
            match node:
                case ast.FunctionDef(name=name) | ast.Assign([ast.Name(name)], ast.Lambda()):
                    self._calling.add(name)
                case ast.Name(name, ast.Store()) | ast.arg(name):
                    self._taken.add(name)
        self._taken |= self._calling

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        match node.value:
            case ast.Call(ast.Attribute(items, "sort"), [], options) if self._key(options):
                ordered = self.visit(ast.Call(ast.Name("sorted"), [ast.Name("list__")], options))
                return ast.Expr(_fill(_IN_PLACE, ITEMS=items, SORTED=ordered))
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        name = node.func.id if isinstance(node.func, ast.Name) else ""
        if name in self._taken or any(isinstance(given, ast.Starred) for given in node.args):
            return node
        match name, node.args:
            case "sorted" | "min" | "max", [_, *_] if key := self._key(node.keywords):
                return _by_key(name, node, key)
            case "map", [function, *lists] if self._calls(function):
                each = "iter(F(*items__) for items__ in ZIPPED)"
                return _fill(each, F=function, ZIPPED=ast.Call(ast.Name("zip"), lists, []))
            case "filter", [function, items] if self._calls(function):
                return _fill(
                    "iter(item__ for item__ in ITEMS if F(item__))", F=function, ITEMS=items
                )
            case "next" | "any" | "all", [
                (ast.GeneratorExp() as source)
                | ast.Call(ast.Name("iter"), [ast.GeneratorExp() as source]),
                *rest,
            ] if name == "next" or self._calls(source):
                node.args = [_until_decided(name, source), *rest]
        return node

    def _key(self, options: list[ast.keyword]) -> ast.expr | None:
        return next((o.value for o in options if o.arg == "key" and self._calls(o.value)), None)

    def _calls(self, node: ast.AST) -> bool:
        names = (getattr(part, "id", getattr(part, "attr", "")) for part in ast.walk(node))
        return not self._calling.isdisjoint(names)


def _by_key(name: str, call: ast.Call, key: ast.expr) -> ast.expr:
    """Work out every key first, and compare the keys alone, so that ties keep their order."""
    items = call.args[0] if len(call.args) == 1 else ast.List(call.args)
    chosen = _fill(_BY_KEY, FUNCTION=call.func, KEY=key, ITEMS=items)
    assert isinstance(chosen, ast.Call)
    for option in call.keywords:
        if option.arg == "default":
            chosen.keywords.append(ast.keyword("default", _fill("None, VALUE", VALUE=option.value)))
        elif option.arg != "key":
            chosen.keywords.append(option)
    return _fill("[pair__[1] for pair__ in IT]" if name == "sorted" else "IT[1]", IT=chosen)


def _until_decided(name: str, source: ast.GeneratorExp) -> ast.expr:
    """Yield only the first item that decides the result, and evaluate nothing after it."""
    for loop in source.generators:
        loop.ifs.insert(0, _fill("not done__"))
    if name != "next":
        source.generators[-1].ifs.append(_fill("IT" if name == "any" else "not IT", IT=source.elt))
        source.elt = ast.Constant(name == "any")
    source.elt = _fill("done__.append(1) or IT", IT=source.elt)
    source.generators.insert(0, ast.comprehension(ast.Name("done__"), _fill("[[]]"), [], 0))
    return _fill("iter(IT)", IT=source)


def _fill(template: str, **parts: ast.expr) -> ast.expr:
    class Filler(ast.NodeTransformer):
        def visit_Name(self, node: ast.Name) -> ast.expr:
            return parts.get(node.id, node)

    filled: ast.Expression = Filler().visit(ast.parse(template, mode="eval"))
    return filled.body
