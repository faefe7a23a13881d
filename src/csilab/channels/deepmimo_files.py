"""Reads the traced paths of a DeepMIMO v3 scenario."""

import re
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
from numpy.typing import NDArray

from csilab.errors import InputError

PHASE, DELAY, POWER, AOA, ZOA, AOD, ZOD, LOS = range(8)
"""The rows of a user's paths: degrees, seconds and dBm, and a flag on the direct path."""

# SciPy has no one exception for a file that is cut short or of another kind.
UNREADABLE = (scipy.io.matlab.MatReadError, zlib.error, OSError, ValueError, TypeError, IndexError)


class Traces(NamedTuple):
    """All users' paths to one base station, `[8, path]`, user after user."""

    paths: NDArray[np.float64]
    counts: NDArray[np.int64]
    user_xy_m: NDArray[np.float64]
    base_station_xy_m: NDArray[np.float64] | None
    carrier_hz: float
    transmit_dbm: float


def read_traces(folder: Path, base_station: int) -> Traces:
    """Reads `params.mat` and every `BS<base_station>_UE_<first>-<end>.mat`, in the users' order.

    Of a scenario with two polarizations it takes `channels_VV`, as DeepMIMO does by default.
    """
    if not (folder / "params.mat").is_file():
        raise InputError(f"channel.path={folder} is not a DeepMIMO v3 folder with a params.mat")
    matches = [re.fullmatch(r"BS(\d+)_UE_(\d+)-\d+\.mat", file.name) for file in folder.iterdir()]
    names = sorted((int(m[1]), int(m[2]), m[0]) for m in matches if m)
    if not names:
        raise InputError(f"channel.path={folder} has no users' file, such as BS1_UE_0-100.mat")
    stations = sorted({station for station, _, _ in names})
    if base_station not in stations:
        raise InputError(
            f"channel.base_station={base_station} has no file in {folder}, "
            f"which has {', '.join(map(str, stations))}"
        )
    params = _load(folder / "params.mat", "carrier_freq", "transmit_power")
    key = "channels_VV" if params.get("dual_polar_available") else "channels"
    carrier_hz, transmit_dbm = float(params["carrier_freq"]), float(params["transmit_power"])
    if not (0 < carrier_hz < np.inf and np.isfinite(transmit_dbm)):
        raise InputError(f"channel.path={folder} has no valid carrier_freq and transmit_power")

    paths, counts, positions = [], [], []
    for file in [folder / name for station, _, name in names if station == base_station]:
        contents = _load(file, key, "rx_locs")
        try:
            users = [_paths(user["p"]) for user in np.ravel(contents[key])]
            paths.append(np.hstack(users))
            positions.append(np.reshape(contents["rx_locs"], (len(users), 5))[:, :2].astype(float))
        except (KeyError, *UNREADABLE) as error:
            raise InputError(f"channel.path: {file} is not in DeepMIMO's v3 layout") from error
        if not (np.isfinite(paths[-1]).all() and np.isfinite(positions[-1]).all()):
            raise InputError(f"channel.path: {file} has paths or positions that are not finite")
        counts += [user.shape[1] for user in users]
    site = np.asarray(contents["tx_loc"], float)[:2] if "tx_loc" in contents else None
    return Traces(
        np.hstack(paths), np.array(counts), np.vstack(positions), site, carrier_hz, transmit_dbm
    )


def _paths(rows: Any) -> NDArray[np.float64]:
    """`[8, path]`. A single path comes squeezed, and Doppler adds two rows that are not used."""
    rows = np.asarray(rows, float)
    return rows.reshape(len(rows), -1)[np.arange(8)] if rows.size else np.empty((8, 0))


def _load(file: Path, *keys: str) -> dict[str, Any]:
    try:
        contents = scipy.io.loadmat(file, simplify_cells=True)
    except (NotImplementedError, *UNREADABLE) as error:
        raise InputError(f"channel.path: {file} is not a whole MATLAB v5 file") from error
    if missing := [key for key in keys if key not in contents]:
        raise InputError(f"channel.path: {file} lacks {' and '.join(missing)}")
    return contents
