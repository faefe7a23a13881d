"""`csilab-evaluate`: score a trained link, or one that the config builds."""

from functools import partial

from omegaconf import DictConfig

from csilab.channels.base import Split, Stored
from csilab.commands.testing import already_finished, conclude
from csilab.data.splits import ChannelData
from csilab.errors import InputError
from csilab.experiment.baselines import fit_baselines, methods, still_fitting
from csilab.experiment.build import build_data, build_hardware, build_link
from csilab.experiment.config import Config, resolved, typed_keys
from csilab.link import FeedbackLink
from csilab.runs import checkpoint
from csilab.runs.estimates import estimates_path, write_estimates
from csilab.runs.folder import claim, sweep_folder, tidy
from csilab.runs.stored import overridden, restore
from csilab.runs.tracking import check_logger, track
from csilab.runs.unseen import unseen


@tidy()
def run(cfg: DictConfig) -> None:
    config, stored = resolved(cfg), None
    if config["run"] is not None:
        stored = checkpoint.read(config["run"])
        config = overridden(stored.config, config, typed_keys())
    check_logger(config)
    hardware, device = build_hardware(config)
    link = build_link(config)
    if stored:
        restore(link, config, stored)
    data = build_data(config, link.to(device), device)
    source, notes = data.source, list[str]()
    config["source"] = source.identity()
    stages, scheduled = [], any(key.split(".")[0] == "training" for key in typed_keys())
    if not stored and (scheduled or any(part.learns for part in link.parts.values())):
        _check_needs_no_training(config, link, data)
        # Lightning takes longer to import than most evaluations take to run.
        from csilab.experiment.stages import learn, plan

        stages = plan(config, link, data, hardware)

    in_splits = not isinstance(source, Stored)
    if stored and not in_splits and _trained_on(stored.config, config):
        in_splits = True
        notes.append("The run was trained on these channels, so only their test part is scored.")
    if in_splits:
        test = data.batches(Split.TEST)
    else:
        test, notes = unseen(config, data, stored) if stored else (data.whole(), notes)
        test = test.mixed()
    estimates = estimates_path(config, link, data)

    if stored:
        # A run that was trained anew under the same name makes a different command.
        config["run_weights"] = stored.digest()

    with claim(config) as folder:
        if already_finished(folder, estimates):
            return
        with track(config, folder, "evaluate") as tracker:
            if stages:
                notes += learn(config, stages, data, sweep_folder() or folder, tracker.curve)
            if stored:
                fitted = still_fitting(stored.baselines, stored.config, config)
            else:
                fitted = fit_baselines(config, link, data) if in_splits else {}
            if estimates:
                write_estimates(estimates, link, data)
            validation = partial(data.batches, Split.VALIDATION) if in_splits else None
            compared = methods(config, link, data, fitted, validation)
            conclude(compared, test, folder, tracker, {"notes": notes})


def _check_needs_no_training(config: Config, link: FeedbackLink, data: ChannelData) -> None:
    """Without a run, only a `fit` on a simulator's training split is open to a part."""
    for role, part in link.parts.items():
        if hasattr(part, "loss") or (part.learns and isinstance(data.source, Stored)):
            raise InputError(
                f"{role}={config['choices'][role]} must be trained first, and never on the "
                "channels that are scored: run csilab-train, and then pass run=DIR"
            )


def _trained_on(trained: Config, config: Config) -> bool:
    if trained["source"] != config["source"]:
        return False
    if trained["data"]["seed"] != config["data"]["seed"]:
        raise InputError(
            f"data.seed={config['data']['seed']} would split the run's own channels anew, and "
            f"test on samples that it was trained on with data.seed={trained['data']['seed']}"
        )
    return True
