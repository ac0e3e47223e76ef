"""Apply the content filter and the user's blocklist to sentences."""

from ..storage.files import InputFile, StrPath
from .content_terms import Category, TermMatcher, classify_text, get_rules_fingerprint
from .words import split_words


class TextFilter:
    """Decides which sentences are blocked. It can be pickled, and needs no graph.

    `blocklist` is a file of further words or phrases to block, one a line. With `unfiltered`, only those are blocked.
    Raises `InputError` if `blocklist` cannot be read.
    """

    def __init__(self, blocklist: StrPath | None = None, *, unfiltered: bool = False) -> None:
        lines = InputFile.from_path(blocklist).iter_lines() if blocklist else ()
        phrases = sorted({tuple(split_words(line)) for line in lines if not line.startswith("#")} - {()})
        self._blocklist = TermMatcher((phrase, Category.BLOCKED) for phrase in phrases) if phrases else None
        self._unfiltered = unfiltered
        self.fingerprint = repr((phrases, unfiltered or get_rules_fingerprint()))
        """A cache key that changes whenever the blocklist or the rules do."""

    def is_on_blocklist(self, text: str) -> bool:
        """Return whether `text` contains an entry of the user's blocklist, or its plural."""
        return bool(self._blocklist and any(self._blocklist.categorize_words(split_words(text))))

    def find_block_reason(self, text: str, *, exempt: bool = False) -> str | None:
        """Return why the sentence `text` is blocked, or None. With `exempt`, only the user's blocklist applies."""
        if self.is_on_blocklist(text):
            return "on the blocklist"
        categories = 0 if exempt or self._unfiltered else classify_text(text)
        insults_group = categories & Category.INSULT and categories & Category.GROUP_TERM
        return "blocked by the content filter" if categories & Category.BLOCKED or insults_group else None
