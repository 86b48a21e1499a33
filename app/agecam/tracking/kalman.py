"""A constant-velocity Kalman filter for the center of a face."""

# Standard deviations, in face sizes and seconds.
_MEASUREMENT_STD = 0.05
_INITIAL_VELOCITY_STD = 1.5
# Change of velocity that accumulates over one second of random acceleration.
_ACCELERATION_STD = 1.0


class MotionFilter:
    """Estimates a face's velocity from its measured positions.

    Positions are complex numbers x + iy, in pixels. Both axes have the same noise, so they share
    one 2x2 covariance matrix, whose unit of length is the face size.

    Attributes:
        velocity: Pixels per second, excluding camera motion.
    """

    def __init__(self, position: complex) -> None:
        self.velocity = 0j
        self._position = position
        self._position_variance = _MEASUREMENT_STD**2
        self._covariance = 0.0
        self._velocity_variance = _INITIAL_VELOCITY_STD**2

    def translate_by(self, offset: complex) -> None:
        """Move the position without affecting the velocity, as camera motion does."""
        self._position += offset

    def rescale_state(self, position: complex, factor: float) -> None:
        """Continue at `position` in a frame whose size has changed by `factor`."""
        self._position = position
        self.velocity *= factor

    def update(self, position: complex, elapsed: float) -> None:
        """Predict `elapsed` seconds ahead, then correct the state with a measured position."""
        noise = _ACCELERATION_STD**2 * elapsed
        velocity_variance = self._velocity_variance + noise
        covariance = self._covariance + elapsed * (self._velocity_variance + noise / 2)
        position_variance = (
            self._position_variance
            + 2 * elapsed * self._covariance
            + elapsed**2 * (self._velocity_variance + noise / 3)
        )
        predicted_position = self._position + self.velocity * elapsed

        innovation = position - predicted_position
        innovation_variance = position_variance + _MEASUREMENT_STD**2
        position_gain = position_variance / innovation_variance
        velocity_gain = covariance / innovation_variance
        self._position = predicted_position + position_gain * innovation
        self.velocity += velocity_gain * innovation
        self._position_variance = (1 - position_gain) * position_variance
        self._covariance = (1 - position_gain) * covariance
        self._velocity_variance = velocity_variance - velocity_gain * covariance
