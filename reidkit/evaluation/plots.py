"""Plots of an evaluation: the CMC curve, and some queries beside their best results."""

from collections.abc import Iterable, Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np

from reidkit.datasets.samples import Sample, load_images
from reidkit.evaluation.ranking import iterate_matches
from reidkit.evaluation.sheets import BLUE, GREEN, RED, write_contact_sheet
from reidkit.files import write_atomically

SHEET_QUERIES, SHEET_RESULTS = 12, 10


def plot_cmc(path: Path, cmc: Sequence[float], title: str) -> None:
    """Write an SVG file."""
    left, right, top, bottom = 60, 610, 40, 360
    x, y = np.linspace(left, right, len(cmc)), np.linspace(bottom, top, 101)
    points = " ".join(f"{a:.1f},{b:.1f}" for a, b in zip(x, np.interp(cmc, range(101), y), strict=True))
    parts = ['<rect width="640" height="410" fill="white"/>', f'<text x="335" y="24">{escape(title)}</text>']
    for percent in range(0, 101, 10):
        parts.append(f'<path d="M{left} {y[percent]:.1f}H{right}" stroke="#ddd"/>')
        parts.append(f'<text x="{left - 8}" y="{y[percent] + 4:.1f}" text-anchor="end">{percent}</text>')
    for rank in (1, *range(5, len(cmc) + 1, 5)):
        parts.append(f'<path d="M{x[rank - 1]:.1f} {top}V{bottom}" stroke="#ddd"/>')
        parts.append(f'<text x="{x[rank - 1]:.1f}" y="{bottom + 18}">{rank}</text>')
    parts.append('<text x="335" y="400">rank</text>')
    parts.append('<text transform="translate(20 200) rotate(-90)">queries with a true match (%)</text>')
    parts.append(f'<polyline points="{points}" fill="none" stroke="rgb{BLUE}" stroke-width="2"/>')
    style = 'viewBox="0 0 640 410" font-family="sans-serif" font-size="13" text-anchor="middle"'
    with write_atomically(path) as partial_path:
        svg = "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {style}>', *parts, "</svg>\n"])
        partial_path.write_text(svg, "utf-8", "replace")


def tee_ranked_sheet(
    path: Path, rows: Iterable[np.ndarray], query: Sequence[Sample], gallery: Sequence[Sample]
) -> Iterator[np.ndarray]:
    """Yield `rows`, then write evenly spaced queries beside their top results, marked as right or wrong."""
    step = -(-len(query) // SHEET_QUERIES)
    crops, captions, borders = [], [], []
    for index, (row, (match_indices, person_indices)) in enumerate(
        zip(rows, iterate_matches(query, gallery), strict=True)
    ):
        if index % step == 0:
            order = np.lexsort((np.isin(np.arange(len(row)), match_indices), -row))
            top_indices = order[~np.isin(order, np.setdiff1d(person_indices, match_indices))][:SHEET_RESULTS]
            crops.append(
                load_images([query[index], *(gallery[gallery_index] for gallery_index in top_indices)], 128, 64)
            )
            captions.append(
                [
                    "query",
                    *(
                        f"{row[gallery_index]:.2f} {'right' if gallery_index in match_indices else 'wrong'}"
                        for gallery_index in top_indices
                    ),
                ]
            )
            borders.append([BLUE, *(GREEN if gallery_index in match_indices else RED for gallery_index in top_indices)])
        yield row
    write_contact_sheet(path, crops, captions, borders)
