"""What each part stores and computes for one report, at the UE and at the base station."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch

from csilab.errors import InputError
from csilab.experiment.build import build_link
from csilab.link import ROLES, FeedbackLink
from csilab.phy.air import Air
from csilab.phy.records import Pair
from csilab.reconstructors.base import Evidence
from csilab.reporting.flops import FlopCounter
from csilab.reporting.formats import Cell, Column, Table
from csilab.reporting.settings import Setting
from csilab.runs import checkpoint
from csilab.runs.jobs import CHECKPOINT, Job
from csilab.runs.trust import require_trusted
from csilab.storage import digest

STEPS = {
    "selector": ("selector", "base station"),
    "encoder": ("codebook", "UE"),
    "decoder": ("codebook", "base station"),
    "reconstructor": ("reconstructor", "base station"),
}
SAMPLES = 4
REMARK = (
    "FLOPs are the real operations of this implementation for one report, on Gaussian channels: "
    "2 for a multiply-add and 8 for a complex one, 5 N log2 N for an FFT, textbook counts for "
    "factorizations, and elementwise arithmetic. Comparisons, sorting, indexing, channel "
    "estimation and the beamforming of CSI-RS are not counted. Parameters are trained by "
    "gradient; stored values are the other real numbers in the checkpoint."
)


class Cost(NamedTuple):
    parameters: int
    stored: int
    flops: int
    uncounted: str


def _counted(link: FeedbackLink, samples: int) -> dict[str, FlopCounter]:
    counters = {step: FlopCounter() for step in STEPS}
    shape, generator = (2, SAMPLES, *link.system.sample_shape), torch.Generator().manual_seed(0)
    channels = torch.randn(shape, dtype=torch.complex64, generator=generator)
    batch = Air(link.system).sound(Pair(*torch.cat([channels] * (samples // SAMPLES), 1)))
    with counters["selector"]:
        selection = link.select(batch)
    measurement = batch.air.measure(batch, selection.ports)
    with counters["encoder"]:
        report = link.codebook.encode(measurement)
    with counters["decoder"]:
        feedback = link.codebook.decode(report, measurement.groups)
    with counters["reconstructor"]:
        link.reconstructor(Evidence(feedback, selection, batch.uplink, link.codebook.coherent))
    return counters


@torch.no_grad()
def link_costs(link: FeedbackLink) -> dict[str, Cost]:
    """Each step's cost. Work that a batch of any size does once is left out."""
    # The first call may fill a part's caches.
    _, few, many = (_counted(link, samples) for samples in (SAMPLES, SAMPLES, 2 * SAMPLES))
    costs = {}
    for step, (role, _) in STEPS.items():
        sizes = {True: 0, False: 0}
        for tensor in link.parts[role].state_dict(keep_vars=True).values():
            if tensor.untyped_storage().data_ptr() in many[step].touched:
                trained = isinstance(tensor, torch.nn.Parameter)
                sizes[trained] += tensor.numel() * (2 if tensor.is_complex() else 1)
        flops = round((many[step].flops - few[step].flops) / SAMPLES)
        costs[step] = Cost(
            sizes[True], sizes[False], flops, ", ".join(sorted(many[step].uncounted))
        )
    return costs


def _link(job: Job) -> FeedbackLink:
    if (job.folder / CHECKPOINT).exists():
        return checkpoint.load(job.folder)
    require_trusted(job.config, "it")
    link = build_link(job.config)
    if job.config.get("run") is not None:
        stored = checkpoint.read(job.config["run"])
        for role, part in link.parts.items():
            if part.learns:
                part.load_state_dict(stored.parts[role])
    return link


@contextmanager
def _noted(job: Job, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        notes.append(f"The costs of {job.folder} are left out: {error}")


def costs(settings: list[Setting], notes: list[str]) -> Table:
    """The costs of each setting's link. One that cannot be built adds a line to `notes`."""
    known: dict[str, dict[str, Cost]] = {}
    rows: list[list[Cell]] = []
    for setting in settings:
        job = setting.jobs[0]
        with _noted(job, notes):
            key = digest([job.config[name] for name in (*ROLES, "system", "ports", "shortcut")])
            if key not in known:
                known[key] = link_costs(_link(job))
            for step, (role, side) in STEPS.items():
                option = job.config["choices"][role]
                rows.append([*setting.values.values(), step, option, side, *known[key][step]])
    columns = [Column(key, key) for key in settings[0].values]
    columns += [Column("part", "Part"), Column("option", "Option"), Column("side", "Side")]
    columns += [Column("parameters", "Parameters", ",d"), Column("stored", "Stored values", ",d")]
    columns += [Column("flops", "FLOPs", ",d"), Column("uncounted", "Also not counted")]
    return Table("Costs", columns, rows, REMARK)
