"""Names for ATOMIC's PersonX, PersonY and PersonZ."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from functools import cache

from ..text.lexicon import get_pos_tag

PERSON = re.compile(r"Person[XYZ]")
# Gender-neutral names, as in SocialIQA.
FIRST_NAMES = ("Alex", "Avery", "Cameron", "Casey", "Charlie", "Dakota", "Emerson", "Finley", "Jamie", "Jesse",
               "Jordan", "Kai", "Kendall", "Morgan", "Quinn", "Remy", "Riley", "Sasha", "Skylar", "Taylor")  # fmt: skip


@cache
def get_last_names() -> list[str]:
    """Return the most common US last names that are neither first names nor dictionary words."""
    from faker.providers.person.en_US import Provider

    most_common = [name for name, _ in Counter(Provider.last_names).most_common(200)]
    candidates = [name for name in most_common if not name.startswith("Mc")]  # Faker writes "Mcdonald"
    return [name for name in candidates if name not in Provider.first_names and not get_pos_tag(name.lower())]


class PersonNameSubstituter:
    """Replaces PersonX, PersonY and PersonZ in the texts of one item with three `names` sampled by `rng`."""

    def __init__(self, names: Sequence[str], rng: random.Random) -> None:
        self._names: dict[str, str] = dict(zip(("PersonX", "PersonY", "PersonZ"), rng.sample(names, 3), strict=True))

    def __call__(self, text: str) -> str:
        return PERSON.sub(lambda match: self._names[match[0]], text) if "Person" in text else text
