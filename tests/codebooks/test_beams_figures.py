import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from csilab.errors import InputError
from csilab.reporting.figures.clustering import DFT, SNRS_DB, draw, rate_curve
from csilab.runs.jobs import Job

TRAIN = Path(__file__).resolve().parents[2] / "train.py"


def test_the_figure_experiment_draws_each_spread(tmp_path):
    settings = (
        "experiment=clustering_figures channel.spread_deg=30,180 system.horizontal=8 logger=csv "
        "data.train_samples=500 data.val_samples=200 data.test_samples=200 "
        "hydra.sweep.dir=sweep cache=cache"
    )
    subprocess.run([sys.executable, TRAIN, *settings.split()], cwd=tmp_path, check=True)
    jobs = [Job(tmp_path / "sweep" / str(number)) for number in range(2)]
    assert list(draw(jobs)) == ["clustering_30deg", "clustering_180deg"]

    # The eigen-beam of 8 antennas of unit mean power receives a power of 8.
    expected = np.log2(1 + 8 * 10 ** (SNRS_DB / 10))
    np.testing.assert_allclose(rate_curve(jobs[0], "perfect"), expected, rtol=1e-4)
    assert (rate_curve(jobs[0], jobs[0].rows[0]["method"]) > rate_curve(jobs[0], DFT)).all()

    jobs[0].config["choices"]["channel"] = "uma"
    with pytest.raises(InputError, match="channel=rays"):
        draw(jobs)
