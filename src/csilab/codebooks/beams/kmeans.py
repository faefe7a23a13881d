"""`codebook=kmeans`: beams behind antennas, and a product quantizer behind beamformed ports."""

from csilab.codebooks.base import Codebook
from csilab.codebooks.beams.learned import KMeansBeams
from csilab.codebooks.beams.product import ProductQuantizer
from csilab.codebooks.search import check_search
from csilab.errors import InputError
from csilab.phy.system import System


def kmeans(
    system: System,
    num_ports: int | None = None,
    bits: int | None = None,
    distance: str = "auto",
    codeword: str = "auto",
    iterations: int = 100,
    tolerance: float = 1e-4,
    ports_per_index: int = 1,
    search: str = "coherent",
) -> Codebook:
    """`KMeansBeams` if `num_ports` is None, or else a `ProductQuantizer`.

    Those classes describe the arguments. One that only the other class reads is refused.

    >>> kmeans(System(), bits=6).max_bits  # one index for each of 8 subbands
    48
    """
    if num_ports is None:
        check_search(search, num_ports)
        if ports_per_index != 1:
            raise InputError(
                f"codebook.ports_per_index={ports_per_index} needs beamformed ports, "
                "and selector=antennas has none"
            )
        return KMeansBeams(system, None, bits, distance, codeword, iterations, tolerance)
    for key, value, only in ("distance", distance, "euclidean"), ("codeword", codeword, "centroid"):
        if value not in ("auto", only):
            raise InputError(
                f"codebook.{key}={value} must be auto or {only} behind beamformed ports; "
                "the beam variants need selector=antennas"
            )
    return ProductQuantizer(num_ports, bits, ports_per_index, search, iterations, tolerance)
