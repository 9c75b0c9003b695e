"""The motion model of one target."""

from reidkit.tracking import parameters as p
from reidkit.tracking.track import Box, Offset

Prediction = tuple[float, float, float, float, float]
"""The center's x and y, the width, the height, and the variance of a detected center."""


class KalmanFilter:
    """A constant-velocity filter for a box's center. Both axes share one covariance, in units of person heights."""

    def __init__(self, time: float, box: Box) -> None:
        left, top, right, bottom = box
        self.time = time
        self.x, self.y, self.width, self.height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        self.velocity_x = self.velocity_y = 0.0
        self._covariance = p.POSITION_STD**2, 0.0, p.INITIAL_SPEED_STD**2

    def predict(self, time: float, offset: Offset) -> Prediction:
        """The state at `time`, in a frame with `offset`."""
        elapsed_s = time - self.time
        variance = self._predict_covariance(elapsed_s)[0] + p.POSITION_STD**2
        x, y = self.x + self.velocity_x * elapsed_s, self.y + self.velocity_y * elapsed_s
        return x + offset[0], y + offset[1], self.width, self.height, variance

    def update(self, time: float, box: Box, is_crowded: bool) -> None:
        left, top, right, bottom = box
        elapsed_s = time - self.time
        position_variance, covariance, velocity_variance = self._predict_covariance(elapsed_s)
        residual_variance = position_variance + (p.POSITION_STD * (p.CROWDED_STD_FACTOR if is_crowded else 1)) ** 2
        position_gain, velocity_gain = position_variance / residual_variance, covariance / residual_variance
        x, y = self.x + self.velocity_x * elapsed_s, self.y + self.velocity_y * elapsed_s
        residual_x, residual_y = (left + right) / 2 - x, (top + bottom) / 2 - y
        self.x, self.y = x + residual_x * position_gain, y + residual_y * position_gain
        self.velocity_x += residual_x * velocity_gain
        self.velocity_y += residual_y * velocity_gain
        self._covariance = (
            position_variance * (1 - position_gain),
            covariance * (1 - position_gain),
            velocity_variance - covariance * velocity_gain,
        )
        size_gain = p.CROWDED_SIZE_GAIN if is_crowded else p.SIZE_GAIN
        self.width += (right - left - self.width) * size_gain
        self.height += (bottom - top - self.height) * size_gain
        self.time = time

    def _predict_covariance(self, elapsed_s: float) -> tuple[float, float, float]:
        """The position's variance, its covariance with the velocity, and the velocity's variance."""
        position_variance, covariance, velocity_variance = self._covariance
        noise = p.ACCELERATION_STD**2 * elapsed_s
        return (
            position_variance + elapsed_s * (2 * covariance + elapsed_s * (velocity_variance + noise / 3)),
            covariance + elapsed_s * (velocity_variance + noise / 2),
            velocity_variance + noise,
        )
