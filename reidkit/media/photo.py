"""Photos as a viewer shows them: upright, 8-bit RGB."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageOps

from reidkit.errors import ReadError, ReidkitError
from reidkit.media import MAX_PHOTO_PIXELS, check_size

SUFFIXES = {
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".gif",
    ".avif",
    ".ppm",
    ".heic",
    ".heif",
}
MAX_PHOTO_BYTES = 500_000_000

# MAX_PHOTO_PIXELS is lower, and applies instead, with a message that names the file.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


def is_photo(path: Path) -> bool:
    """Decided by the file name. Hidden files, such as the `._` companions that macOS writes, are not photos."""
    return path.suffix.lower() in SUFFIXES and not path.name.startswith(".")


def read_photo(path: Path) -> np.ndarray:
    """The photo as a uint8 array (height, width, 3). An unusable file raises an error with its name and the cause."""
    try:
        return decode_photo(path.read_bytes() if path.stat().st_size <= MAX_PHOTO_BYTES else None)
    except OSError as error:
        raise ReadError(f"{path}: {error.strerror}") from None
    except ReidkitError as error:
        raise ReidkitError(f"{path}: {error}") from None


def decode_photo(content: bytes | None) -> np.ndarray:
    """`content` is None for a file that is too large to be read."""
    if not content:
        raise ReidkitError("the file is empty" if content == b"" else f"it is over {MAX_PHOTO_BYTES // 10**6} MB")
    if content[4:8] == b"ftyp":  # HEIC, which phones also save under other names
        from pi_heif import register_heif_opener

        register_heif_opener()
    try:
        with Image.open(io.BytesIO(content)) as image:
            if image.format == "EPS":  # Pillow would hand it to Ghostscript
                raise Image.UnidentifiedImageError
            return from_pillow(image)
    except Image.UnidentifiedImageError:
        message = "not an image, or a damaged one"
    except Image.DecompressionBombError:
        message = f"the image is over the limit of {MAX_PHOTO_PIXELS // 1_000_000} megapixels"
    except (OSError, SyntaxError, ValueError, EOFError, RuntimeError) as error:
        message = str(error)
    raise ReidkitError(message)


def from_pillow(image: Image.Image) -> np.ndarray:
    check_size(*image.size, MAX_PHOTO_PIXELS)
    return _to_rgb(ImageOps.exif_transpose(image) if image.getexif() else image)


def _to_rgb(image: Image.Image) -> np.ndarray:
    if image.mode.startswith("I"):  # 16-bit grayscale, which Pillow would clip to white
        image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # without a background, the color of transparent pixels would show
        image = Image.alpha_composite(Image.new("RGBA", image.size, "gray"), image.convert("RGBA"))
    return np.array(image if image.mode == "RGB" else image.convert("RGB"))


def resize_image(image: np.ndarray, height: int, width: int) -> np.ndarray:
    is_downscaling = image.shape[0] >= 2 * height or image.shape[1] >= 2 * width
    return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA if is_downscaling else cv2.INTER_LINEAR)


def limit_height(image: np.ndarray, height: int) -> np.ndarray:
    """The image, downscaled proportionally if it is taller than `height`."""
    if len(image) <= height:
        return image
    return resize_image(image, height, max(round(image.shape[1] * height / len(image)), 1))


def to_jpeg(rgb: np.ndarray, quality: int = 85) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality])[1].tobytes()


def from_jpeg(jpeg: bytes) -> np.ndarray:
    """For reidkit's own crops and stills. Users' files go through `read_photo`."""
    if (image := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)) is None:
        raise ReidkitError("a stored image is damaged")
    return cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
