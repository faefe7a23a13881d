"""`csilab-train`: fit every part that learns, in order, and test the link beside the baselines."""

from functools import partial

from omegaconf import DictConfig

from csilab.channels.base import Split
from csilab.commands.testing import already_finished, conclude, objective
from csilab.console import say
from csilab.errors import InputError
from csilab.experiment.baselines import fit_baselines, methods
from csilab.experiment.build import build_data, build_hardware, build_link, method_name
from csilab.experiment.config import Config, resolved
from csilab.experiment.stages import learn, plan
from csilab.link import FeedbackLink
from csilab.runs import checkpoint
from csilab.runs.estimates import estimates_path, write_estimates
from csilab.runs.folder import claim, sweep_folder, tidy
from csilab.runs.jobs import Job
from csilab.runs.tracking import check_logger, track
from csilab.runs.unseen import seen_in_training


@tidy()
def run(cfg: DictConfig) -> float:
    """Returns the validation objective, for Hydra's sweepers."""
    config = resolved(cfg)
    check_logger(config)
    hardware, device = build_hardware(config)
    link = build_link(config)
    if config["init"] is not None:
        _start_from(config, link)
    data = build_data(config, link.to(device), device)
    stages = plan(config, link, data, hardware)
    train, validation, test = (data.batches(split) for split in list(Split)[:3])
    estimates = estimates_path(config, link, data)
    seen = seen_in_training(config, data)
    config["source"] = data.source.identity()
    with claim(config) as folder:
        if already_finished(folder, estimates):
            return Job(folder).metrics["objective"]["value"]
        say(f"Training {method_name(config)} on {len(train.samples):,} samples ({device.type}).")
        with track(config, folder, "train") as tracker:
            notes = learn(config, stages, data, sweep_folder() or folder, tracker.curve)
            fitted = fit_baselines(config, link, data)
            checkpoint.save(folder, config, link, fitted, seen)
            if estimates:
                write_estimates(estimates, link, data)
            extras = {"objective": objective(link, validation), "notes": notes}
            compared = methods(config, link, data, fitted, partial(data.batches, Split.VALIDATION))
            return conclude(compared, test, folder, tracker, extras)["objective"]["value"]


def _start_from(config: Config, link: FeedbackLink) -> None:
    earlier = checkpoint.read(config["init"], key="init")
    taken = [
        role
        for role, part in link.parts.items()
        if part.learns and earlier.config["choices"][role] == config["choices"][role]
    ]
    if not taken:
        raise InputError(
            f"init={config['init']} trained {method_name(earlier.config)}, which shares no "
            f"learned part with {method_name(config)}"
        )
    for role in taken:
        try:
            link.parts[role].load_state_dict(earlier.parts[role])
        except RuntimeError:
            raise InputError(f"init={config['init']} has a {role} of another size") from None
