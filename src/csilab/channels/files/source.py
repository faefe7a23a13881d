"""`channel=file`: channels from MATLAB, NumPy, HDF5 or PyTorch files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from csilab.channels.base import Samples, Split, Stored
from csilab.channels.files.choice import Name
from csilab.channels.files.dataset import Dataset, Rows
from csilab.channels.files.formats import open_file
from csilab.channels.files.layout import OWN_ORDER, Layout
from csilab.channels.files.splits import divide
from csilab.errors import InputError, check_choice, check_integer
from csilab.phy.system import System


class ChannelFile(Stored):
    """A file of channels, checked in full when it is opened. docs/data.md explains each key.

    A file in the project's own layout needs only `path`, and any other needs `axes`.
    """

    ignores = ("site_distance_m", "tilt_deg")

    def __init__(
        self,
        system: System,
        path: str | Path | None,
        downlink: Name | None = None,
        uplink: Name | bool | None = None,
        axes: Sequence[str] | None = None,
        *,
        uplink_path: str | Path | None = None,
        test_path: str | Path | None = None,
        test_uplink_path: str | Path | None = None,
        unflatten: Sequence[int] | None = None,
        offset: float | None = None,
        domain: str = "frequency",
        antenna_order: Sequence[str] = OWN_ORDER,
        conjugate: bool = False,
        subcarriers: str = "center",
        skip_subcarriers: Sequence[int | str] = (),
        skip_non_finite: bool = False,
        align_phases: bool | None = None,
        path_loss: bool | None = None,
        split: str = "blocks",
    ) -> None:
        layout = Layout(
            axes, unflatten, offset, domain, antenna_order, conjugate, subcarriers, skip_subcarriers
        )
        check_choice("channel.skip_non_finite", skip_non_finite, (True, False))
        check_choice("channel.align_phases", align_phases, (True, False, None))
        check_choice("channel.path_loss", path_loss, (True, False, None))
        check_choice("channel.split", split, ("blocks", "shuffle"))
        if path is None:
            raise InputError("channel.path is not set: name the file, as in channel.path=pairs.npz")
        if test_path is None and test_uplink_path is not None:
            raise InputError(f"channel.test_uplink_path={test_uplink_path} needs channel.test_path")

        def load(prefix: str, main: str | Path, second: str | Path | None) -> Dataset:
            contents = open_file(main, f"channel.{prefix}path")
            wanted = second is not None and uplink is not False
            other = open_file(str(second), f"channel.{prefix}uplink_path") if wanted else None
            return Dataset(system, layout, contents, other, downlink, uplink, skip_non_finite)

        self.system, self.shuffle = system, split == "shuffle"
        self.datasets = [load("", path, uplink_path)]
        if test_path is not None:
            self.datasets.append(load("test_", test_path, test_uplink_path))
        first, last = self.datasets[0], self.datasets[-1]
        if len(first.links) != len(last.links):
            raise InputError(
                f"only one of {first.label} and {last.label} has an uplink: give the other its "
                "own (channel.uplink_path, channel.test_uplink_path), or channel.uplink=false"
            )
        self.has_uplink = len(first.links) == 2
        scaled = all(dataset.has_path_loss for dataset in self.datasets)
        self.has_path_loss = scaled if path_loss is None else bool(path_loss)

        notes = [note for dataset in self.datasets for note in dataset.notes()]
        if align_phases is None:
            eigenvectors = all(dataset.downlink.unit_norm for dataset in self.datasets)
            align_phases = eigenvectors and system.subbands > 1 and not self.has_uplink
            if align_phases:
                notes.append(
                    "every subband has unit norm, as eigenvectors do, so their phases are aligned "
                    "(channel.align_phases=false keeps them)"
                )
        self._scored = Rows(last, last.rows, align_phases)
        self._trained = Rows(first, first.rows, align_phases)
        if last is not first and (shared := np.isin(first.hashes, last.hashes)).any():
            self._trained = self._trained[np.flatnonzero(~shared)]
            notes.append(f"{shared.sum():,} samples are in the test file too, and not trained on")
        if path_loss is None and first.own_layout and not scaled:
            notes.append("the channels carry no path loss, so the link budget does not apply")
        self.notes = tuple(notes)

        self._identity = {
            "downlinks": [dataset.digest(0) for dataset in self.datasets],
            "uplinks": [dataset.digest(1) for dataset in self.datasets if self.has_uplink],
            "align_phases": align_phases,
            "split": split,
        }

    def identity(self) -> dict[str, Any]:
        """By the channels as they are read, so that a moved or converted file is still known."""
        return self._identity

    def whole(self) -> Samples:
        return self._scored

    def positions(self) -> tuple[NDArray[np.int64], int]:
        return self._scored.rows, self._scored.dataset.count

    def part(self, split: Split, seed: int) -> Samples:
        """80/10/10 of the file; or 90/10 of it, with the test file as the third part."""
        check_integer("data.seed", seed, low=0)
        separate = len(self.datasets) == 2
        if separate and split == Split.TEST:
            return self._scored[np.random.default_rng(seed).permutation(len(self._scored))]
        tenths = (9, 1) if separate else (8, 1, 1)
        dataset = self._trained.dataset
        hashes = dataset.downlink.hashes[self._trained.rows]
        if (distinct := len(np.unique(hashes))) < len(tenths):
            raise InputError(
                f"{dataset.label} has {distinct} distinct sample(s)"
                f"{' outside the test file' * separate}, too few to split for training"
            )
        return self._trained[divide(hashes, tenths, seed, self.shuffle)[split]]
