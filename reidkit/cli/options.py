"""The options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from reidkit.errors import UsageError
from reidkit.runtime.backends import CHOICES

F = TypeVar("F", bound=Callable[..., Any])
PATH = click.Path(path_type=Path)


def _parse_aspect(_context: click.Context, _option: click.Parameter, text: str | None) -> float | None:
    from reidkit.media.overrides import parse_aspect

    try:
        return None if text is None else parse_aspect(text)
    except UsageError as error:
        raise click.BadParameter(str(error)) from None


def combine_options(*options: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def get_explicit_options(options: dict[str, Any]) -> dict[str, Any]:
    """Those that are on the command line. The others keep their stored value, a site file's, or their default."""
    get_source = click.get_current_context().get_parameter_source
    return {name: value for name, value in options.items() if get_source(name) is ParameterSource.COMMANDLINE}


run = click.argument("run", type=PATH, metavar="RUN")
out = click.option(
    "--out",
    type=PATH,
    metavar="RUN",
    help="Directory for the results.  [default: runs/NAME after the source, numbered if other sources have used it]",
)
model = click.option(
    "--model",
    type=PATH,
    help="Embedder: ONNX file, engine, training directory, bundled-small or bundled-large.  [default: the run's own; "
    "bundled-large for a new run on a GPU; else bundled-small]",
)
detector = click.option("--detector", type=PATH, help="Person detector.  [default: bundled]")
inspector = click.option("--inspector", metavar="FILE|none", help="Crop inspector, or none.  [default: bundled]")
device = click.option("--device", type=click.Choice(CHOICES), default="auto", show_default=True)
false_match_rate = click.option(
    "--false-match-rate",
    type=float,
    default=0.01,
    metavar="P",
    show_default=True,
    help="The chance that a stranger's track gets any name.",
)
point = click.option("--point", metavar="X,Y", help="Which of several people is meant, in pixels from the top left.")
broker_login = click.option("--mqtt", metavar="URL", help="The run's MQTT broker, if clearing it needs a login.")
config = click.option("--config", type=PATH, metavar="FILE", help="Watch the cameras of a site.yaml.")

extraction_options = combine_options(
    model,
    detector,
    inspector,
    device,
    click.option(
        "--min-height",
        type=click.IntRange(min=1),
        metavar="PIXELS",
        help="Find people at least this tall. A lower value takes longer.  [default: a tenth of the frame]",
    ),
    click.option(
        "--ignore",
        multiple=True,
        metavar="ZONE",
        help="Skip people whose feet are here: two opposite corners of a rectangle, as in 0,0,1,0.2, or a polygon's "
        "corners, as fractions of the frame. Repeat for several.",
    ),
    click.option("--rotate", type=int, default=0, metavar="DEGREES", help="Rotate frames clockwise: 90, 180 or 270."),
    click.option(
        "--fps",
        type=float,
        help="Frame rate of files without timestamps, such as bare .264, and of directories of frames.  "
        "[default: the stream's, or 25]",
    ),
    click.option(
        "--aspect",
        callback=_parse_aspect,
        metavar="W:H",
        help="The frames' true shape, for files that declare neither non-square pixels nor a rotation.",
    ),
    click.option("--workers", type=int, help="Worker processes.  [default: up to one per core]"),
)
source_options = combine_options(
    extraction_options,
    click.option("--time-lapse", type=float, metavar="FPS", help="The rate at which a time-lapse's frames were taken."),
    click.option(
        "--start-time",
        metavar="TIME",
        help="When the recordings start: '2025-03-01 14:30:00', or a strptime pattern for their paths, like "
        "'%Y%m%d_%H%M%S'. Up to four * each match any text within one name.",
    ),
    click.option(
        "--timezone", metavar="ZONE", help="The IANA zone of times that state none.  [default: this machine's]"
    ),
    click.option(
        "--camera",
        multiple=True,
        metavar="NAME[=FILES]",
        help="State which files a camera made, by file or directory name, as in 'door=ch1_*'. NAME alone takes all "
        "files that no earlier --camera has taken.",
    ),
    click.option(
        "--split", metavar="COLUMNSxROWS", help="Treat each cell of a dual-lens or quad image as a camera, up to 8x8."
    ),
    click.option(
        "--fisheye/--no-fisheye", help="Dewarp the largest circle that fits the frame, or each cell, into four views."
    ),
    click.option("--skim/--no-skim", help="Decode in full only around keyframes that show a change or a person."),
    click.option(
        "--tracks",
        type=PATH,
        help="Use the tracks in this MOTChallenge file, or directory of VIDEO.txt files. door.mp4 takes door.txt or "
        "door.mp4.txt, and SEQUENCE/img1 takes SEQUENCE.txt.",
    ),
    click.option("--prune", is_flag=True, help="Drop the results of videos whose footage has gone."),
    click.option("--save-tracks/--no-save-tracks", help="Write MOTChallenge rows for every track."),
    click.option(
        "--save-video/--no-save-video",
        help="Write an H.264 copy of each video with boxes, numbers and names, at most 1920 pixels a side. Each file "
        "is decoded twice.",
    ),
    click.option(
        "--reset",
        multiple=True,
        metavar="OPTION",
        help="Return a stored option, as in start-time,camera, or all to its default. The gallery has none.",
    ),
    click.option("--ray", metavar="ADDRESS", help="Spread the files over a Ray cluster."),
    config,
    click.option("--metrics", metavar="[HOST:]PORT", help="Cameras: serve /metrics and /health.  [host: 127.0.0.1]"),
    click.option("--keep-days", type=float, help="Cameras: erase sightings after this many days.  [default: 30]"),
)
