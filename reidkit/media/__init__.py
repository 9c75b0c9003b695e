"""Video files, streams and photos, as upright RGB images with presentation times."""

from reidkit.errors import ReidkitError

MAX_PHOTO_PIXELS = 64_000_000
MAX_VIDEO_PIXELS = 36_000_000  # 8K is 33 million


def check_size(width: int, height: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise ReidkitError(f"the image is {width}x{height}, over the limit of {max_pixels // 1_000_000} megapixels")
