"""A model card as text."""

from reidkit.runtime.card import PADDING, STANDARD_LAYOUT, ModelCard, format_accuracy_entry

OUTPUT_DESCRIPTIONS = {
    "embedder": "vectors: float32 (N, D), of unit length, so a dot product is a cosine",
    "detector": "boxes: float32 (N, K, 4), as left, top, right, bottom in input pixels; scores: (N, K); before NMS",
    "inspector": "findings: float32 (N, 3), as the top and bottom of the visible extent, and the person probability",
}


def list_card_fields(card: ModelCard) -> list[tuple[str, str]]:
    """Pairs of a label and one line of text. A label may repeat."""
    fields = [("Name", card.name), ("Kind", card.kind), ("Precision", card.precision)]
    fields += [("Input", describe_input(card)), ("Resize", describe_resize_rule(card))]
    fields += [("Output", OUTPUT_DESCRIPTIONS[card.kind]), ("Training data", ", ".join(card.data) or "not stated")]
    if family := card.recipe.get("imported_as"):
        fields.append(("Imported as", str(family)))
    fields.append(("Terms", card.terms))
    entries = card.get_accuracy().values()
    fields += [("Accuracy", format_accuracy_entry(entry)) for entry in entries] or [("Accuracy", "not measured")]
    for entry in entries:
        fields += [
            (
                "Threshold",
                f"cosine {row['cosine']:.4f} for a false-match rate of {row['false_match_rate']:g} "
                f"(true-match rate {row['true_match_rate']:.1f} %) on {entry['data']}",
            )
            for row in entry.get("thresholds", ())
        ]
    return fields


def describe_input(card: ModelCard) -> str:
    if card.input_layout == STANDARD_LAYOUT:
        return f"images: uint8 RGB (N, {card.height}, {card.width}, 3)"
    return f"images: float32 RGB (N, 3, {card.height}, {card.width}), from 0 to 255"


def describe_resize_rule(card: ModelCard) -> str:
    interpolation = "OpenCV's INTER_AREA if a side shrinks to half or less, and INTER_LINEAR otherwise"
    size = f"height {card.height} and width {card.width}"
    if card.kind == "detector":
        return (
            f"Scale the frame to fit {size}, keeping its aspect ratio, with {interpolation}. "
            f"Pad the right and bottom with the value {PADDING}."
        )
    if card.kind == "inspector":
        return f"Scale the crop to fit {size}, keeping its aspect ratio, and center it on the value {PADDING}."
    return f"Stretch the person's box to {size}, with no padding or letterbox, with {interpolation}."
