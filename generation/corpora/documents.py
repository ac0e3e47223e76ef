"""Read text corpora as shards of documents, and split documents into sentences."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from sentencex import segment  # type: ignore[attr-defined]

from ...storage import InputError
from ...storage.files import InputFile, StrPath, iter_input_files
from ...storage.tables import TABLE_SUFFIXES, normalize_column_name, read_rows

Markup = Literal["plain", "escaped", "wiki"]
Shard = list[tuple[Markup, str]]
"""Documents, each a markup type and a text with one paragraph per line."""

SHARD_CHARACTERS = 1_000_000
_MIN_WRAPPED_LINE_LENGTH = 50  # a shorter line without a final period is a heading
_TEXT_COLUMNS = ("text", "content", "body", "sentence")
_SENTENCE_LENGTHS = range(20, 301)
_ENDS_SENTENCE = re.compile(r"""[.!?]["'”’)]*$""")
# Residue of formulas, templates and links: markup, "( ,", '""' and " .". A single leading character class is fast.
_MARKUP_RESIDUE = re.compile(r"""[<>\[\]{}|=_\\(",.;](?:(?<=[^(",.;])|(?<=\()[ ,;)]|(?<=")" |(?<= [,.;]))""")
_WIKI_NON_TEXT_ELEMENT = re.compile(
    r"(?s)<!--.*?-->|<ref[^>/]*/>|<(ref|math|gallery|code|source|syntaxhighlight)\b.*?</\1>"
)
_HEADING = re.compile(r"(?m)^=+.*=+ *$")
_NON_PROSE_LINE = re.compile(r"(?m)^[=*#:;|!].*$")
_NON_ARTICLE_LINK = re.compile(r"(?i)\s*:?(file|image|category):")


def list_text_files(paths: Iterable[StrPath]) -> list[Path]:
    """Return the files in `paths`, expanding each directory to its non-hidden files in name order.

    Raises `InputError` if a path does not exist.
    """
    files = []
    for path in map(Path, paths):
        if not path.exists():
            raise InputError(path, "no such file or directory")
        descendants = (file for file in path.rglob("*") if file.is_file())
        visible = (
            file for file in descendants if not any(part.startswith(".") for part in file.relative_to(path).parts)
        )
        files += sorted(visible) if path.is_dir() else [path]
    return files


def read_shards(files: Iterable[Path], encoding: str | None = None) -> Iterator[Shard]:
    """Yield the documents of `files`, decoded with `encoding`, in shards of about `SHARD_CHARACTERS` characters.

    Raises `InputError` if a file cannot be parsed.
    """
    shard: Shard = []
    size = 0
    for path in files:
        for file in iter_input_files(path, bool, encoding):
            for document in _read_documents(file):
                _, text = document
                shard.append(document)
                size += len(text)
                if size >= SHARD_CHARACTERS:
                    yield shard
                    shard, size = [], 0
    if shard:
        yield shard


def _read_documents(file: InputFile) -> Iterator[tuple[Markup, str]]:
    if file.suffix in TABLE_SUFFIXES:
        return _read_table_documents(file)
    with closing(file.iter_lines()) as lines:
        first_lines = "".join(islice(filter(str.strip, lines), 2)).lstrip()
    if first_lines.startswith("<doc "):
        return _read_wikiextractor_documents(file)
    if re.match(r"(<\?xml[^>]*>\s*)?<mediawiki", first_lines):
        return _read_mediawiki_documents(file)
    return _read_table_documents(file) if re.match(r'\{\s*"', first_lines) else _read_plain_documents(file)


def _read_wikiextractor_documents(file: InputFile) -> Iterator[tuple[Markup, str]]:
    lines = file.iter_lines()
    for line in lines:
        if line.startswith("<doc "):
            next(lines, None)  # the title
        elif len(line) > 1 and not line.startswith("</doc>"):
            yield "escaped", line


def _read_mediawiki_documents(file: InputFile) -> Iterator[tuple[Markup, str]]:
    with file.open_binary() as stream:
        try:
            events = ElementTree.iterparse(stream, ("start", "end"))
            _, root = next(events)
            for event, page in events:
                if event == "end" and page.tag.rpartition("}")[2] == "page":
                    if page.findtext("{*}ns", "0") == "0" and page.find("{*}redirect") is None:
                        yield "wiki", "".join(text.text or "" for text in page.findall(".//{*}text")[-1:])
                    root.clear()
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            raise InputError(file.name, f"not well-formed XML ({error})") from None


@cache
def _find_text_column(names: Sequence[str]) -> str | None:
    by_key = {normalize_column_name(name): name for name in names}
    return next((by_key[key] for key in _TEXT_COLUMNS if key in by_key), None)


def _read_table_documents(file: InputFile) -> Iterator[tuple[Markup, str]]:
    def is_header(keys: Sequence[str]) -> int:
        return len(keys) if _find_text_column(tuple(keys)) else 0

    for location, row in read_rows(file, is_header, "a column named text"):
        column = _find_text_column(tuple(row))
        if column is None or not isinstance(row[column], str | None):
            raise InputError(
                file.name, f"has no string column named 'text'; its columns are {', '.join(row)}", location
            )
        yield "escaped", row[column] or ""


def _read_plain_documents(file: InputFile) -> Iterator[tuple[Markup, str]]:
    """Yield the paragraphs of `file`, joining hard-wrapped lines."""
    paragraph: list[str] = []
    for line in map(str.strip, file.iter_lines()):
        previous_line = paragraph[-1] if paragraph else ""
        is_continuation = (
            line
            and not _ENDS_SENTENCE.search(previous_line[-5:])
            and (line[0].islower() or len(previous_line) >= _MIN_WRAPPED_LINE_LENGTH)
        )
        if paragraph and (not is_continuation or len(paragraph) == 1000):
            yield "plain", " ".join(paragraph)
            paragraph = []
        if line:
            paragraph.append(line)
    if paragraph:
        yield "plain", " ".join(paragraph)


def iter_sentences(shard: Shard, dropped: Counter[str], *, clean_only: bool) -> Iterator[str]:
    """Yield the sentences of `shard`. With `clean_only`, skip malformed ones and count them in `dropped`."""
    for markup, document in shard:
        if markup != "plain":
            document = _extract_wiki_prose(document) if markup == "wiki" else html.unescape(document)
        for paragraph in filter(None, document.replace("\xa0", " ").splitlines()):
            for sentence in filter(None, map(str.strip, segment("en", paragraph))):
                if not clean_only:
                    yield sentence
                elif len(sentence) not in _SENTENCE_LENGTHS:
                    dropped["sentences: under 20 or over 300 characters"] += 1
                elif (
                    sentence[0].islower()
                    or not _ENDS_SENTENCE.search(sentence[-5:])
                    or _MARKUP_RESIDUE.search(sentence)
                ):
                    dropped["sentences: a fragment, or with markup left in"] += 1
                else:
                    yield sentence


def _extract_wiki_prose(wikitext: str) -> str:
    import mwparserfromhell

    code = mwparserfromhell.parse(_HEADING.sub("", _WIKI_NON_TEXT_ELEMENT.sub("", wikitext)))
    parts = []
    for node in code.nodes:
        if isinstance(node, mwparserfromhell.nodes.Template):
            parts.append("{}")  # marks the sentence as incomplete
        elif isinstance(node, mwparserfromhell.nodes.Tag) and node.wiki_markup in ("*", "#", ":", ";", "{|"):
            parts.append("*")
        elif not (isinstance(node, mwparserfromhell.nodes.Wikilink) and _NON_ARTICLE_LINK.match(str(node.title))):
            parts.append(mwparserfromhell.wikicode.Wikicode([node]).strip_code(collapse=False))
    return _NON_PROSE_LINE.sub("", "".join(parts))
