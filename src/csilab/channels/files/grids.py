"""What to say of a file whose last axis suits other conditions than the job's."""

from csilab.channels.files.overrides import Misread, Overrides
from csilab.phy.system import System

SUBBANDS = "system.subbands"
BAND_KEYS = (SUBBANDS, "system.resource_blocks_per_subband")


def for_blocks(error: Misread, system: System) -> Misread:
    """A refusal of a file on resource blocks, in the terms of the link's own `system`."""
    remedy = next((each for each in error.remedies if SUBBANDS in each), None)
    if remedy is None:
        return error
    length, size = remedy[SUBBANDS], system.resource_blocks_per_subband
    problem = (
        f"the file's last axis has {length} entries, and hard conditions need {system.blocks}: "
        f"one for each of the {size} resource blocks in each of system.subbands={system.subbands}"
    )
    if length == system.subbands or remedy.get(BAND_KEYS[1], 1) != 1:
        return Misread(f"{problem}. Subband centers alone can be scored only with conditions=ideal")
    whole = length % size == 0
    return Misread(problem, [_but_band(remedy) | {SUBBANDS: length // size}] if whole else [])


def for_subbands(error: Misread, system: System) -> Misread:
    """The same refusal, which first offers resource blocks if the file's last axis holds them."""
    bands = ({SUBBANDS: system.blocks}, dict(zip(BAND_KEYS, (system.blocks, 1), strict=True)))
    if not any(remedy in bands for remedy in error.remedies):
        return error
    problem = f"{error.problem}: its last axis has one entry for each resource block"
    return Misread(problem, [{"conditions": "hard"}, *error.remedies])


def _but_band(remedy: Overrides) -> Overrides:
    return {key: value for key, value in remedy.items() if key not in BAND_KEYS}
