"""The attributes that the model predicts, and the terms of a description."""

from typing import NamedTuple

COLORS = ("black", "blue", "brown", "green", "gray", "orange", "pink", "purple", "red", "white", "yellow")
BOTTOM_COLORS = ("black", "blue", "brown", "green", "gray", "red", "white")
"""The training data has too few examples of the others."""
LIGHT_COLORS = ("white", "yellow", "pink")
COLOR_ATTRIBUTES = (*(f"{color} top" for color in COLORS), *(f"{color} bottom" for color in BOTTOM_COLORS))
ATTRIBUTES = (
    *COLOR_ATTRIBUTES,
    *("dark top", "dark bottom", "short sleeves", "suit", "striped top", "checked top"),
    *("jeans", "shorts", "skirt", "backpack", "bag", "hat"),
)
_OPPOSITES = {"dark top": "light top", "dark bottom": "light bottom", "short sleeves": "long sleeves"}


class Term(NamedTuple):
    attribute: str
    is_present: bool = True

    @property
    def label(self) -> str:
        return self.attribute if self.is_present else _OPPOSITES.get(self.attribute, f"no {self.attribute}")

    def to_grayscale(self) -> "Term | None":
        """Return what a grayscale image can show of this term, if anything."""
        if self.attribute not in COLOR_ATTRIBUTES:
            return self
        color, part = self.attribute.split()
        return Term(f"dark {part}", color == "black") if self.is_present and color in ("black", *LIGHT_COLORS) else None
