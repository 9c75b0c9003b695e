"""Reading an English description of a person."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from reidkit.errors import UsageError
from reidkit.matching.description.attributes import ATTRIBUTES, BOTTOM_COLORS, COLORS, Term

T = TypeVar("T")
MAX_LENGTH = 500
SUPPORTED_WORDS = (
    f"a top that is {', '.join(COLORS)}, dark, light, striped or checked; "
    f"trousers, jeans, shorts or a skirt that are {', '.join(BOTTOM_COLORS)}, dark or light; "
    "long or short sleeves, a suit, a backpack, a bag and a hat, each also with 'no'"
)
PROTECTED_NOTE = "Words for age, sex or ethnicity are never used"


def _index_words(groups: Mapping[str, T]) -> dict[str, T]:
    return {word: value for words, value in groups.items() for word in words.split()}


_MODIFIERS: dict[str, tuple[str, ...]] = {color: (color,) for color in COLORS} | _index_words(
    {
        "grey silver": ("gray",),
        "charcoal": ("gray", "dark"),
        "navy": ("blue", "dark"),
        "turquoise cyan": ("blue",),
        "maroon burgundy crimson scarlet": ("red",),
        "beige tan khaki camel": ("brown",),
        "olive lime teal": ("green",),
        "violet lilac mauve": ("purple",),
        "cream ivory": ("white",),
        "gold mustard": ("yellow",),
        "dark darker": ("dark",),
        "light lighter pale": ("light",),
        "striped stripy stripes": ("striped",),
        "checked checkered chequered plaid tartan": ("checked",),
    }
)
_TOP, _BOTTOM = ("top",), ("bottom",)
_NOUNS: dict[str, tuple[tuple[str, ...], Term | None]] = _index_words(
    {
        "top shirt blouse jersey vest": (_TOP, None),
        "jacket coat hoodie hoody sweater jumper sweatshirt pullover cardigan fleece parka anorak raincoat blazer "
        "overcoat windbreaker longsleeves": (_TOP, Term("short sleeves", False)),
        "tshirt tee polo shortsleeves": (_TOP, Term("short sleeves")),
        "bottom trousers pants slacks leggings chinos joggers sweatpants": (_BOTTOM, None),
        "jeans": (_BOTTOM, Term("jeans")),
        "shorts": (_BOTTOM, Term("shorts")),
        "skirt": (_BOTTOM, Term("skirt")),
        "dress": (_TOP + _BOTTOM, Term("skirt")),
        "suit": (_TOP + _BOTTOM, Term("suit")),
        "clothes clothing outfit tracksuit overalls": (_TOP + _BOTTOM, None),
        "backpack rucksack knapsack daypack": ((), Term("backpack")),
        "bag handbag purse satchel briefcase tote": ((), Term("bag")),
        "hat cap beanie": ((), Term("hat")),
    }
)
"""For each garment, the parts that its modifiers describe, and what it implies."""
_OTHER_NOUNS = _index_words(
    {
        "hair haired beard eyes shoe shoes boots trainers sneakers sandals socks gloves scarf tie belt glasses "
        "sunglasses mask helmet umbrella suitcase logo car van bike bicycle dog": True
    }
)
"""Their modifiers do not describe clothes."""
_PROTECTED = _index_words(
    {
        "man men woman women male female boy girl lady ladies gentleman guy child children kid teen teenager baby "
        "toddler adult old older young younger youth elderly aged senior twenties thirties forties fifties sixties "
        "asian african caucasian european hispanic latino latina arab indian chinese skin skinned complexion": True
    }
)
_PEOPLE = ("person", "people", "individual", "suspect")
_NEGATIONS = ("no", "not", "without", "nor", "neither")
_BOUNDARIES = (",", "with", "wearing", "wore", "wears", "carrying", "carried", "carries", "holding", "in", "but")
_STOP_WORDS = _index_words(
    {"a an the and or of on over is was has had he she they his her their somebody someone very any coloured": True}
) | {"colored": True, "dressed": True, "all": True}
_COMPOUNDS = {
    r"\bt[ -]?shirts?\b": "tshirt",
    r"\b(long|short)[ -]?sleeve[sd]?\b": r"\1sleeves",
    r"\bback[ -]pack": "backpack",
    r"n['\u2019]t\b": " not",
}


@dataclass
class Description:
    terms: list[Term] = field(default_factory=list)
    unused_words: list[str] = field(default_factory=list)
    protected_words: list[str] = field(default_factory=list)
    """Words for age, sex or ethnicity."""

    @property
    def title(self) -> str:
        return ", ".join(term.label for term in self.terms)

    def list_notes(self) -> list[str]:
        """Return sentences that say which words were used."""
        groups = [("Searched for", [term.label for term in self.terms]), ("Not used", self.unused_words)]
        groups.append((PROTECTED_NOTE, self.protected_words))
        return [f"{heading}: {', '.join(dict.fromkeys(words))}." for heading, words in groups if words]


def parse_description(text: str) -> Description:
    """Raise `UsageError` if `text` has no usable word, or contradicts itself."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"a description must have at most {MAX_LENGTH} characters, got {len(text)}")
    text = text.lower()
    for pattern, replacement in _COMPOUNDS.items():
        text = re.sub(pattern, replacement, text)
    parser = _Parser()
    for word in re.findall(r"[^\W_]+|,", re.sub(r"[.;!?\n]", ",", text)):
        parser.add_word(word)
    parser.end_phrase()
    description = parser.description
    description.terms = list(dict.fromkeys(description.terms))
    if not description.terms:
        notes = " ".join([*description.list_notes(), f"Describe {SUPPORTED_WORDS}"])
        raise UsageError(f"the description has no usable word. {notes}")
    for term in description.terms:
        opposite = Term(term.attribute, not term.is_present)
        if opposite in description.terms and term.attribute != "short sleeves":
            raise UsageError(f"the description has both {term.label!r} and {opposite.label!r}; keep one")
    if Term("short sleeves", False) in description.terms and Term("short sleeves") in description.terms:
        description.terms.remove(Term("short sleeves"))  # a jacket covers a T-shirt
    return description


class _Parser:
    """Modifiers apply to the next garment. After a verb, as in "his jacket was red", they apply to the previous one."""

    def __init__(self) -> None:
        self.description = Description()
        self._modifiers: list[str] = []
        self._is_negated = self._follows_negation = False
        self._previous_parts: tuple[str, ...] | None = None
        """The parts of the latest noun in this phrase."""
        self._default_parts: tuple[str, ...] = ()
        """What modifiers without a noun describe. In "black, tall" a color could be an ethnicity, so it is nothing."""

    def add_word(self, word: str) -> None:
        noun = _NOUNS.get(word) or _NOUNS.get(word.removesuffix("s"))
        if word in _MODIFIERS:
            self._modifiers.append(word)
        elif noun:
            self._add_garment(word, *noun)
        elif word in _NEGATIONS or (word == "or" and self._follows_negation and not self._modifiers):
            self._is_negated = True
        elif word in _BOUNDARIES:
            is_negated = self._is_negated and word != ","  # as in "not wearing a hat"
            self.end_phrase()
            self._is_negated = is_negated
            self._default_parts = _TOP if word in ("in", "wearing", "wore", "wears") else ()
        elif word in _PROTECTED or word.removesuffix("s") in _PROTECTED or word in _PEOPLE:
            self.description.protected_words += self._take_modifiers() + [word] * (word not in _PEOPLE)
        elif word in _OTHER_NOUNS:
            self.description.unused_words.append(" ".join([*self._take_modifiers(), word]))
            self._previous_parts, self._is_negated = (), False
        elif word not in _STOP_WORDS:
            self.description.unused_words.append(word)

    def end_phrase(self) -> None:
        self._apply_modifiers(self._default_parts if self._previous_parts is None else self._previous_parts)
        self._previous_parts, self._is_negated, self._follows_negation = None, False, False

    def _add_garment(self, word: str, parts: tuple[str, ...], term: Term | None) -> None:
        """In "no red jacket", the color is negated, and the garment is not."""
        has_modifiers = bool(self._modifiers and parts)
        self._apply_modifiers(parts)
        if term and not (self._is_negated and has_modifiers):
            self.description.terms.append(Term(term.attribute, term.is_present != self._is_negated))
        elif not has_modifiers and self._is_negated:
            self.description.unused_words.append(f"no {word}")
        self._previous_parts, self._follows_negation, self._is_negated = parts, self._is_negated, False

    def _apply_modifiers(self, parts: Iterable[str]) -> None:
        for word in self._take_modifiers():
            terms = [
                Term(attribute, (value != "light") != self._is_negated)
                for value in _MODIFIERS[word][: 1 if self._is_negated else None]
                for part in parts
                if (attribute := f"{'dark' if value == 'light' else value} {part}") in ATTRIBUTES
            ]
            self.description.terms += terms
            self.description.unused_words += [word] * (not terms)

    def _take_modifiers(self) -> list[str]:
        modifiers, self._modifiers = self._modifiers, []
        return modifiers
