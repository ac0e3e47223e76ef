"""Parse Cypher with cypherast, corrected where it reads a query differently from Neo4j."""

import re
from collections.abc import Iterator
from typing import Any

from cypherast import CypherastError, Lexer, Parser, Token, TokenKind, ast

from ...storage import QueryError

_COMPARISONS = {
    TokenKind.EQ: ast.EQ,
    TokenKind.NEQ: ast.NEQ,
    TokenKind.LT: ast.LT,
    TokenKind.GT: ast.GT,
    TokenKind.LTE: ast.LTE,
    TokenKind.GTE: ast.GTE,
}
_PREDICATES = {
    TokenKind.REGEX: ast.RegexMatch,
    TokenKind.CONTAINS: ast.Contains,
    TokenKind.IN: ast.In,
    TokenKind.STARTS: ast.StartsWith,
    TokenKind.ENDS: ast.EndsWith,
}
# Neo4j reserves none of these words, and they are common variable names.
_UNRESERVED = {
    TokenKind[name] for name in ("COUNT", "COLLECT", "INDEX", "NEXT", "JOIN", "SCAN", "USE", "FILTER", "END", "ORDER")
}
_ESCAPE = re.compile(r"\\(?:\\|u([0-9a-fA-F]{4}))")


class CypherSyntaxError(QueryError):
    """The text is not a Cypher statement that the parser knows."""


def parse_query(query: str) -> Any:
    """Parse one statement, with or without a final semicolon.

    Args:
        query: The Cypher text.

    Returns:
        A cypherast `Query` or `Union`. Each projection item has `source_text`. Each node pattern has
        `label_offset`, the index in `expand_unicode_escapes(query)` at which a label can be inserted.

    Raises:
        CypherSyntaxError: If the text does not parse.
    """
    try:
        return _Neo4jParser(expand_unicode_escapes(query)).parse().this
    except CypherastError as error:
        raise CypherSyntaxError(f"cannot parse the query: {error}") from None


def tokenize_query(query: str) -> list[Token]:
    """Return the tokens of `query`, without comments. An unterminated string or comment runs to the end."""
    return _Neo4jLexer(expand_unicode_escapes(query)).tokenize()


def split_statements(text: str) -> tuple[list[str], str]:
    """Return the statements in `text` that a semicolon ends, and the rest. Those of only comments are left out."""
    statements, start, has_tokens = [], 0, False
    for token in _Neo4jLexer(text).tokenize()[:-1]:
        if token.kind is TokenKind.SEMICOLON:
            statements += [text[start : token.position.offset].strip()] * has_tokens
            start = token.position.offset + 1
        has_tokens = token.kind is not TokenKind.SEMICOLON
    return statements, text[start:].strip() * has_tokens


def expand_unicode_escapes(query: str) -> str:
    r"""Replace each `\uXXXX` in `query` with its character, as Neo4j does before parsing."""
    expanded = _ESCAPE.sub(lambda match: chr(int(match[1], 16)) if match[1] else match[0], query)
    return expanded.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def walk_tree(node: Any) -> Iterator[Any]:
    """Yield `node` and every syntax node below it, including those in map entries and CASE branches."""
    if isinstance(node, ast.AstNode):
        yield node
        node = list(node.args.values())
    if isinstance(node, list | tuple):
        for child in node:
            yield from walk_tree(child)


class _Neo4jLexer(Lexer):
    """Never raises. Records where each token ends, keeps unknown escapes, and reads quoted parameter names."""

    def __init__(self, source: str) -> None:
        # Neo4j ends a comment at a carriage return too. The replacement keeps every offset.
        super().__init__(source.replace("\r", "\n"))
        self._original = source
        self.end_offsets: list[int] = []

    def next_token(self) -> Token:
        start = self._pos()
        try:
            token = super().next_token()
        except CypherastError:  # becomes a token that no rule of the parser accepts
            self._advance(self._i == start.offset)
            token = Token(TokenKind.AMP, self.source[start.offset : self._i].strip(), start)
        self.end_offsets.append(self._i)
        return token

    def _string(self, pos: Any) -> Token:
        token = super()._string(pos)
        escapes = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "\\": "\\", "'": "'", '"': '"'}
        body = self._original[pos.offset + 1 : self._i - 1]
        token.text = re.sub(r"(?s)\\(.)", lambda match: escapes.get(match[1], match[0]), body)
        return token

    def _parameter(self, pos: Any) -> Token:
        if self._peek(1) != "`":
            return super()._parameter(pos)
        self._advance()
        return Token(TokenKind.PARAMETER, self._backtick_ident(pos).text, pos)


class _Neo4jParser(Parser):
    def __init__(self, source: str) -> None:
        super().__init__("")
        lexer = _Neo4jLexer(source)
        self.source, self.tokens, self._end_offsets = source, lexer.tokenize(), lexer.end_offsets
        if len(self.tokens) > 1 and self.tokens[-2].kind is TokenKind.SEMICOLON:
            del self.tokens[-2]

    def _get_source_since(self, token_index: int) -> str:
        return self.source[self.tokens[token_index].position.offset : self._end_offsets[self._i - 1]]

    def _unreserve_token(self) -> None:
        token = self._peek()
        is_subquery = token.kind in (TokenKind.COUNT, TokenKind.COLLECT) and self._check_ahead(TokenKind.LBRACE)
        if token.kind in _UNRESERVED and not is_subquery:
            token.text, token.kind = self._name_from_token(token), TokenKind.IDENT

    def _parse_procedure_name(self) -> str:
        """Any part of the name may be a keyword, as in `apoc.export.csv.all`."""
        parts: list[str] = []
        while not parts or self._match(TokenKind.DOT):
            parts.append(self._name_from_token(self._advance()))
        return ".".join(parts)

    def parse_return_items(self) -> list[Any]:
        items: list[Any] = []
        while not items or self._match(TokenKind.COMMA):
            start = self._i
            item = ast.Star() if self._match(TokenKind.STAR) else self.parse_expression()
            source_text = self._get_source_since(start)
            if self._match(TokenKind.AS):
                item = ast.Alias(this=item, alias=self.parse_variable())
            object.__setattr__(item, "source_text", source_text)  # outside `args`, so that equality ignores it
            items.append(item)
        return items

    def parse_node_pattern(self) -> Any:
        start = self._i
        if self._match(TokenKind.LPAREN):
            self._unreserve_token()
            self._i = start
        node = super().parse_node_pattern()
        object.__setattr__(node, "label_offset", self._end_offsets[start + bool(node.variable)])
        return node

    def parse_not(self) -> Any:
        return ast.Not(this=self.parse_not()) if self._match(TokenKind.NOT) else self.parse_comparison()

    def parse_comparison(self) -> Any:
        """`a < b < c` means `a < b AND b < c`, and IN, CONTAINS and IS NULL bind more tightly than `=`."""
        left, chain = self._parse_predicate(), None
        while operator := _COMPARISONS.get(self._peek().kind) or (self._check(TokenKind.ARROW_LEFT) and ast.LT):
            if self._check(TokenKind.ARROW_LEFT):  # `a<-1`
                self._peek().kind = TokenKind.MINUS
            else:
                self._advance()
            right = self._parse_predicate()
            comparison = operator(this=left, expression=right)
            left, chain = right, ast.And(this=chain, expression=comparison) if chain else comparison
        return chain or left

    def _parse_predicate(self) -> Any:
        left = self.parse_add()
        if self._match(TokenKind.IS):
            is_negated = self._match(TokenKind.NOT)
            self._expect(TokenKind.NULL_KW)
            return ast.IsNull(this=left, not_=is_negated)
        if operator := _PREDICATES.get(self._peek().kind):
            if self._advance().kind in (TokenKind.STARTS, TokenKind.ENDS):
                self._expect(TokenKind.WITH)
            return operator(this=left, expression=self.parse_add())
        return left

    def parse_pow(self) -> Any:
        """`^` is left-associative."""
        left = self.parse_unary()
        while self._match(TokenKind.CARET):
            left = ast.Pow(this=left, expression=self.parse_unary())
        return left

    def parse_primary(self) -> Any:
        self._unreserve_token()
        token = self._peek()
        if token.kind is TokenKind.INTEGER and re.fullmatch(r"0\d+", token.text):
            raise self._err("Write an integer without leading zeros", code="CG1004")
        return super().parse_primary()

    def _parse_paren_or_pattern(self) -> Any:
        start = self._i
        try:
            path = self.parse_path_pattern()
            if len(path.elements) > 1:
                return ast.PatternPredicate(pattern=path, not_=False)
        except CypherastError:
            pass
        self._i = start + 1
        expression = self.parse_expression()
        self._expect(TokenKind.RPAREN)
        return expression

    def _is_rel_start(self) -> bool:
        """`(a)-(b)` is a subtraction and `(a)<-1` a comparison."""
        continuations = (TokenKind.LBRACKET, TokenKind.MINUS, TokenKind.ARROW_RIGHT)
        return super()._is_rel_start() and self._peek(1).kind in continuations

    def _parse_count_subquery(self) -> Any:
        """It has the syntax of `EXISTS { ... }`."""
        self._peek().kind = TokenKind.EXISTS
        keyword = self._peek()
        try:
            return ast.CountSubquery(query=self.parse_exists().pattern)
        finally:
            keyword.kind = TokenKind.COUNT  # the parser may backtrack over it
