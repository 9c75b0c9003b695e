"""Contact sheets: rows of crops in one image."""

from collections.abc import Sequence
from itertools import zip_longest
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from reidkit.files import write_atomically

Color = tuple[int, int, int]
BLUE, GREEN, RED = (0, 114, 178), (0, 158, 115), (213, 60, 0)
BORDER_WIDTH, GAP_WIDTH, CAPTION_HEIGHT = 3, 4, 14


def write_contact_sheet(
    path: Path,
    rows: Sequence[Sequence[np.ndarray] | np.ndarray],
    captions: Sequence[Sequence[str]] = (),
    borders: Sequence[Sequence[Color | None]] = (),
    size: tuple[int, int] = (64, 128),
) -> None:
    """Write uint8 RGB crops, each resized to `size` (width, height). `captions` and `borders` mirror `rows`."""
    width, height = size[0] + 2 * BORDER_WIDTH, size[1] + 2 * BORDER_WIDTH + (CAPTION_HEIGHT if captions else 0)
    column_count = max(map(len, rows), default=0)
    sheet = Image.new(
        "RGB", (GAP_WIDTH + column_count * (width + GAP_WIDTH), GAP_WIDTH + len(rows) * (height + GAP_WIDTH)), "white"
    )
    for row, crops in enumerate(rows):
        texts, colors = captions[row] if captions else (), borders[row] if borders else ()
        for column, (crop, text, color) in enumerate(zip_longest(crops, texts, colors)):
            cell = Image.new("RGB", (width, height), "white")
            cell.paste(color or "white", (0, 0, width, size[1] + 2 * BORDER_WIDTH))
            cell.paste(Image.fromarray(crop).resize(size), (BORDER_WIDTH, BORDER_WIDTH))
            ImageDraw.Draw(cell).text((BORDER_WIDTH, height - CAPTION_HEIGHT), text or "", "black")
            sheet.paste(cell, (GAP_WIDTH + column * (width + GAP_WIDTH), GAP_WIDTH + row * (height + GAP_WIDTH)))
    with write_atomically(path) as partial_path:
        sheet.save(partial_path)
