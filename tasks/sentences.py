"""Facts as sentences: what `generate corpus` writes and `pretrain` reads."""

from collections.abc import Iterator

import msgspec

from ..storage import InputError
from ..storage.files import InputFile, StrPath
from ..storage.tables import normalize_column_name, read_rows


class FactSentence(msgspec.Struct, frozen=True):
    """A fact written as a sentence.

    Attributes:
        id: The identifier.
        text: The sentence.
        head_span: The start and end character offsets of the head in `text`.
        tail_span: The start and end character offsets of the tail in `text`.
        evidence: The head, relation and tail, under the key `fact`.

    Raises:
        ValueError: A span is blank or outside `text`.
    """

    id: str
    text: str
    head_span: tuple[int, int]
    tail_span: tuple[int, int]
    evidence: dict[str, list[str]] = {}

    def __post_init__(self) -> None:
        for start, end in (self.head_span, self.tail_span):
            if not (0 <= start < end <= len(self.text) and self.text[start:end].strip()):
                raise ValueError(f"the span [{start}, {end}] is blank or outside the text")


_FIELDS = {normalize_column_name(name): name for name in FactSentence.__struct_fields__}
_NESTED_FIELDS = ("head_span", "tail_span", "evidence")


def read_sentences(path: StrPath, encoding: str | None = None) -> Iterator[FactSentence]:
    """Read fact sentences, lazily.

    Args:
        path: A file in any format that `generate corpus` writes.
        encoding: A text encoding other than UTF-8 and UTF-16.

    Yields:
        One `FactSentence` per row.

    Raises:
        InputError: The file is unreadable, or a row is not a valid sentence record.
    """
    file = InputFile.from_path(path, encoding)
    columns = "the columns of `generate corpus`: id, text, head_span and tail_span"
    for location, row in read_rows(file, lambda keys: len(_FIELDS.keys() & keys), columns):
        try:
            nested = {name: msgspec.json.decode(row[name]) for name in _NESTED_FIELDS if isinstance(row.get(name), str)}
            yield msgspec.convert(row | nested, FactSentence)
        except msgspec.DecodeError as error:
            raise InputError(file.name, f"not a valid `generate corpus` record ({error})", location) from None
