"""The tree-sitter parse of a file, which informs rules that are made on tokens.

The parser sees nothing inside #define and fails on some real code, so every answer here may be "don't know".
"""

import functools
from collections.abc import Container

import tree_sitter_cuda
from tree_sitter import Language, Node, Parser

from portkit.translators.frontend.model import Source

_ATTRIBUTES = frozenset({"__align__", "__builtin_align__", "__cluster_dims__", "__maxnreg__", "__declspec", "_Pragma"})
_QUALIFIERS = frozenset({"__grid_constant__", "__noinline__", "__inline__", "__forceinline", "__managed__"})
_SHRUGS = 12


@functools.cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_cuda.language()))


class Tree:
    """Node offsets are offsets into `source.text`."""

    def __init__(self, source: Source, attribute_macros: Container[str] = ()) -> None:
        self._source = source
        text = bytearray(source.text.encode("ascii", "replace"))

        def blank(start: int, end: int) -> None:
            text[start:end] = b" " * (end - start)

        for directive in source.directives:
            blank(directive.start, directive.end)
        for i in source.code:
            word = source.words[i]
            if word in _ATTRIBUTES and source.words[i + 1] == "(":
                blank(source.starts[i], source.ends[max(source.partner[i + 1], i)])
            elif word in _QUALIFIERS or word in attribute_macros:
                blank(source.starts[i], source.ends[i])
        self._tree = _parser().parse(bytes(text))

    @property
    def root(self) -> Node:
        return self._tree.root_node

    def node_at(self, token: int) -> Node | None:
        """The token's node; None in a directive, or where the parser lost its way."""
        if token not in self._source.code:
            return None
        start, end = self._source.starts[token], self._source.ends[token]
        node = around = self.root.descendant_for_byte_range(start, end)
        if node is None or (node.start_byte, node.end_byte) != (start, end):
            return None
        for _ in range(_SHRUGS):
            if around is None or around.type in ("compound_statement", "translation_unit", "declaration_list"):
                break
            if around.is_error:
                return None
            around = around.parent
        return node

    def is_declared_at(self, token: int) -> bool | None:
        """Whether the token is the name that a declaration introduces."""
        node = self.node_at(token)
        if node is None or (parent := node.parent) is None:
            return None
        if parent.type in ("reference_declarator", "structured_binding_declarator"):
            return True
        return node in parent.children_by_field_name("declarator")
