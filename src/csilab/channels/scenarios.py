"""Link state, path loss and large-scale parameters: TR 38.901 §7.4, and steps 2 to 4 of §7.5.

This is a few numbers for each link, so it runs in NumPy for every device. That also keeps a GPU's
rounding from changing a link's state.
"""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.constants import speed_of_light

from csilab.channels.draws import Array
from csilab.channels.tables import read_table

Mask = NDArray[np.bool_]

STATES = ("los", "nlos", "o2i")
LOS, NLOS, O2I = range(3)
LARGE_SCALE = ("sf_db", "k_db", "lg_ds", "lg_asd", "lg_asa", "lg_zsd", "lg_zsa")
"""In the order of step 4."""


class Layout(NamedTuple):
    """Where each user stands. `distance_m` is d_2D, of which `indoor_m` is inside the building."""

    distance_m: Array
    azimuth: Array
    height_m: Array
    indoor: Mask
    indoor_m: Array


class Scenario(ABC):
    """One column group of Table 7.5-6, at the given carrier and base-station height."""

    table_name: str
    site_distance_m: float
    lowest_height_m: float

    def __init__(self, carrier_hz: float, height_m: float) -> None:
        self.table = read_table(self.table_name)
        self.height_m = height_m
        carrier_ghz = max(carrier_hz / 1e9, self.table["frequency_floor_ghz"])
        self.lg_frequency = np.log10(carrier_ghz + self.table["frequency_offset_ghz"])
        self.mean = np.stack([self.by_state(name, "mean") for name in LARGE_SCALE], 1)
        self.std = np.stack([self.by_state(name, "std") for name in LARGE_SCALE], 1)
        self.root = np.linalg.cholesky([self.table[state]["correlation"] for state in STATES])

    def by_state(self, name: str, moment: str | None = None) -> Array:
        """A row of the table for LOS, NLOS and O2I, with 0 where it has no value."""

        def value(column: dict[str, Any]) -> float:
            entry = column[name] if moment is None else column.get(name, {}).get(moment, 0.0)
            return entry[0] + entry[1] * self.lg_frequency if isinstance(entry, list) else entry

        return np.array([value(self.table[state]) for state in STATES], dtype=float)

    @abstractmethod
    def los_probability(self, outdoor_m: Array, height_m: Array) -> Array:
        """Table 7.4.2-1, from d_2D-out and the UE's height."""

    @abstractmethod
    def zenith_departure(self, layout: Layout, los: Mask) -> tuple[Array, Array]:
        """μ_lgZSD, and μ_offset,ZOD in degrees. An indoor user has those of its outdoor state."""

    def environment_height_m(self, layout: Layout, uniform: Array) -> Array:
        """h_E of Table 7.4.1-1, note 1, from two uniform numbers for each link."""
        return np.ones_like(layout.distance_m)

    def distance_3d_m(self, layout: Layout) -> Array:
        return np.hypot(layout.distance_m, self.height_m - layout.height_m)

    def path_loss_db(
        self, layout: Layout, los: Mask, environment_m: Array, carrier_hz: float | Array
    ) -> Array:
        """Table 7.4.1-1, without penetration or shadowing."""
        a, b = self.table["path_loss"]["los"], self.table["path_loss"]["nlos"]
        lg_distance, lg_carrier = np.log10(self.distance_3d_m(layout)), np.log10(carrier_hz / 1e9)
        heights = (self.height_m - environment_m) * (layout.height_m - environment_m)
        breakpoint_m = 4 * heights * carrier_hz / speed_of_light
        lg_break = np.log10(breakpoint_m**2 + (self.height_m - layout.height_m) ** 2)
        near, far = a["distance"] * lg_distance, 40 * lg_distance - a["breakpoint"] * lg_break
        clear = np.where(layout.distance_m <= breakpoint_m, near, far)
        clear += a["constant"] + 20 * lg_carrier
        blocked = b["constant"] + b["distance"] * lg_distance + b["frequency"] * lg_carrier
        blocked -= b["height"] * (layout.height_m - 1.5)
        return np.where(los, clear, np.maximum(clear, blocked))

    def large_scale(
        self, state: NDArray[np.intp], los: Mask, lg_zsd: Array, normal: Array
    ) -> Array:
        """Step 4: `[link, LARGE_SCALE]`, before the limits on the spreads. `lg_zsd` is μ_lgZSD."""
        mean, std = self.mean[state], self.std[state]
        zsd = LARGE_SCALE.index("lg_zsd")
        mean[:, zsd], std[:, zsd] = lg_zsd, self.std[np.where(los, LOS, NLOS), zsd]
        return mean + std * np.einsum("lij,lj->li", self.root[state], normal)


def _open_street(outdoor_m: Array, decay_m: float) -> Array:
    near = 18 / np.maximum(outdoor_m, 18)
    return near + np.exp(-outdoor_m / decay_m) * (1 - near)


def _above_roofs(distance_m: Array, height_m: Array) -> Array:
    """C(d_2D, h_UT) of Table 7.4.1-1, note 1, which UMa's LOS probability also holds."""
    reach = 1.25 * (distance_m / 100) ** 3 * np.exp(-distance_m / 150) * (distance_m > 18)
    return reach * (np.maximum(height_m - 13, 0) / 10) ** 1.5


class Macro(Scenario):
    """UMa."""

    table_name = "uma"
    site_distance_m = 500.0
    lowest_height_m = 22.0  # The breakpoint distance needs a mast above every h_E.

    def los_probability(self, outdoor_m: Array, height_m: Array) -> Array:
        return _open_street(outdoor_m, 63) * (1 + _above_roofs(outdoor_m, height_m))

    def environment_height_m(self, layout: Layout, uniform: Array) -> Array:
        low = uniform[:, 0] < 1 / (1 + _above_roofs(layout.distance_m, layout.height_m))
        choices = np.maximum((layout.height_m - 13.5) // 3 + 1, 1)
        return np.where(low, 1.0, 12 + 3 * np.floor(uniform[:, 1] * choices))

    def zenith_departure(self, layout: Layout, los: Mask) -> tuple[Array, Array]:
        raised, lg_frequency = layout.height_m - 1.5, self.lg_frequency
        lg_zsd = np.where(los, 0.75, 0.9) - 2.1e-3 * layout.distance_m - 0.01 * raised
        exponent = (0.208 * lg_frequency - 0.782) * np.log10(np.maximum(layout.distance_m, 25))
        exponent += 2.03 - 0.13 * lg_frequency - 0.07 * raised
        offset = 7.66 * lg_frequency - 5.96 - 10**exponent
        return np.maximum(lg_zsd, -0.5), np.where(los, 0.0, offset)


class Micro(Scenario):
    """UMi, street canyon."""

    table_name = "umi"
    site_distance_m = 200.0
    lowest_height_m = 2.0

    def los_probability(self, outdoor_m: Array, height_m: Array) -> Array:
        return _open_street(outdoor_m, 36)

    def zenith_departure(self, layout: Layout, los: Mask) -> tuple[Array, Array]:
        distance_m, above = layout.distance_m, layout.height_m - self.height_m
        clear = np.maximum(0.83 - 14.8e-3 * distance_m + 0.01 * np.abs(above), -0.21)
        blocked = np.maximum(0.2 - 3.1e-3 * distance_m + 0.01 * np.maximum(above, 0), -0.5)
        offset = -(10**3.3) * np.maximum(distance_m, 10) ** -1.5
        return np.where(los, clear, blocked), np.where(los, 0.0, offset)


def wall_loss_db(high: Mask, carrier_hz: float | Array, normal: Array) -> Array:
    """PL_tw and the random part of the low-loss or high-loss building: Tables 7.4.3-1 and -2."""
    ghz = carrier_hz / 1e9
    glass_db = np.where(high, 23 + 0.3 * ghz, 2 + 0.2 * ghz)
    glass_share = np.where(high, 0.7, 0.3)
    passed = glass_share * 10 ** (-glass_db / 10) + (1 - glass_share) * 10 ** (-(5 + 4 * ghz) / 10)
    return 5 - 10 * np.log10(passed) + np.where(high, 6.5, 4.4) * normal
