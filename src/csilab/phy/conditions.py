"""The settings of the air: its SNRs, and the hardships of a real network."""

from dataclasses import dataclass, replace

from csilab.errors import InputError, check_choice, check_integer, check_number

BUDGET, AUTO = "budget", "auto"
RECIPROCITIES = ("shared_powers", "tr38901", "full")


@dataclass(frozen=True)
class Snr:
    """The `snr` group. Each SNR is a sample's mean power per element over the noise power.

    `db` is the uplink's and `csi_rs_db` that of CSI-RS at the cell's whole power (None: no
    noise). Either may be "budget", which gives each user its own. Training draws the uplink's
    from `low_db` to `high_db` where they are set. `downlink_db` replaces the link budget in rates.
    """

    db: float | str = 5.0
    low_db: float | None = None
    high_db: float | None = None
    csi_rs_db: float | str | None = None
    downlink_db: float | None = None
    noise_error_db: float = 0.0

    def __post_init__(self) -> None:
        for name in ("db", "csi_rs_db", "low_db", "high_db", "downlink_db", "noise_error_db"):
            value = getattr(self, name)
            unset = value is None and name not in ("db", "noise_error_db")
            if not unset and not (value == BUDGET and name in ("db", "csi_rs_db")):
                check_number(f"snr.{name}", value, -100, 100)
        low, high = self.low_db, self.high_db
        if (low is None) != (high is None) or (low or 0) > (high or 0):
            raise InputError(f"snr.low_db={low} and snr.high_db={high} must form a range")
        if self.uses_budget and self.downlink_db is not None:
            raise InputError(
                f"snr.downlink_db={self.downlink_db} replaces the link budget, "
                "which snr.db=budget and snr.csi_rs_db=budget need"
            )

    @property
    def uses_budget(self) -> bool:
        return BUDGET in (self.db, self.csi_rs_db)


@dataclass(frozen=True)
class Conditions:
    """The `conditions` group: hardships that are off by default and meet every method alike.

    docs/conditions.md explains each key. `reciprocity` and `search` act when the channels and the
    link are built from a config. The `Air` applies all the others.
    """

    timing_offset_ns: float = 0.0
    pilot_overhead: bool = False
    regularization: float | str = 0.0
    pilot_period_slots: int = 5
    pilot_elements: float | None = None
    resource_blocks: bool = False
    precoder_blocks: int = 2
    uplink_timing_offset_ns: float = 0.0
    timing: str = "uniform"
    csi_rs_noise: bool = False
    sounding_budget: bool = False
    sounding_gain_db: float = 0.0
    calibration_gain_db: float = 0.0
    calibration_phase_deg: float = 0.0
    reciprocity: str | None = None
    search: str | None = None

    def __post_init__(self) -> None:
        for name in ("pilot_overhead", "resource_blocks", "csi_rs_noise", "sounding_budget"):
            check_choice(f"conditions.{name}", getattr(self, name), (False, True))
        for name in ("timing_offset_ns", "uplink_timing_offset_ns"):
            check_number(f"conditions.{name}", getattr(self, name))
        for name in ("pilot_period_slots", "precoder_blocks"):
            check_integer(f"conditions.{name}", getattr(self, name))
        check_number("conditions.sounding_gain_db", self.sounding_gain_db, -100, 100)
        check_number("conditions.calibration_gain_db", self.calibration_gain_db, 0, 20)
        check_number("conditions.calibration_phase_deg", self.calibration_phase_deg, 0, 180)
        check_choice("conditions.timing", self.timing, ("uniform", "extreme"))
        check_choice("conditions.search", self.search, (None, "timed", "eigenvector"))
        check_choice("conditions.reciprocity", self.reciprocity, (None, *RECIPROCITIES))
        if self.regularization != AUTO:
            check_number("conditions.regularization", self.regularization, low=0)
        if self.pilot_elements is not None:
            check_number("conditions.pilot_elements", self.pilot_elements, positive=True)

    @property
    def ue_searches(self) -> bool:
        """Whether a UE has reason to look for its timing, so that baselines choose a search."""
        return bool(self.search or self.timing_offset_ns or self.uplink_timing_offset_ns)

    def applied_to(self, snr: Snr, has_path_loss: bool) -> Snr:
        """The SNRs in force. Where no link budget applies, the sounding stays at `snr.db`."""
        budget = has_path_loss and snr.downlink_db is None
        if self.sounding_budget and budget:
            snr = replace(snr, db=BUDGET)
        if self.csi_rs_noise and (budget or snr.downlink_db is not None):
            snr = replace(snr, csi_rs_db=BUDGET if budget else snr.downlink_db)
        return snr
