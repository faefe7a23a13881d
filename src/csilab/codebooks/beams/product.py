"""A K-means product quantizer of the port coefficients. This is our extension of the paper."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import torch
from jaxtyping import Complex, Float, Int
from torch import Tensor
from torch.nn.functional import pad

from csilab.codebooks.base import Codebook
from csilab.codebooks.beams.base import MAX_BITS
from csilab.codebooks.beams.dataset import gather
from csilab.codebooks.beams.distances import EUCLIDEAN, Points
from csilab.codebooks.beams.lloyd import Clustering, lloyd, seed_words
from csilab.codebooks.search import REAL_SEARCHES, check_search, port_coefficients
from csilab.codebooks.type2 import payload_bits
from csilab.errors import InputError, check_integer, check_number
from csilab.kernels.nearest import Words
from csilab.phy.linalg import divide, power
from csilab.phy.records import Feedback, FitLog, Groups, Measurement, Report

DEFAULT_PROFILE_BITS = 8
MAX_PROFILE_BITS = 10
SAMPLES_PER_PROFILE = 8
PROFILE_TRIALS = 4
POINTS_PER_WORD = 64
MIN_POINTS = 2**16

Blocks = Complex[Tensor, "sample block port_in_block"]


class ProductIndices(NamedTuple):
    strongest: Int[Tensor, " sample"]
    profile: Int[Tensor, " sample"]
    words: Int[Tensor, "sample block"]


class ProductQuantizer(Codebook):
    """Sends the strongest port, one amplitude profile, and one word for each block of ports.

    The UE divides by its strongest coefficient and cuts the other P − 1 into blocks. A profile
    gives each block's scale, and each scaled block is quantized with the same 2^`bits` words.
    K-means learns both tables. The UE tries its nearest few profiles and keeps the best.

    `bits=None` takes the most that fit in Type II's 6 + 7P bits, and the profile gets the rest.
    """

    scales: Float[Tensor, "profile block"]
    words: Words
    error_ratio: Tensor
    fitted: Tensor

    num_ports: int

    def __init__(
        self,
        num_ports: int,
        bits: int | None = None,
        ports_per_index: int = 1,
        search: str = "coherent",
        iterations: int = 100,
        tolerance: float = 1e-4,
    ) -> None:
        super().__init__()
        check_integer("ports.count", num_ports, low=2)
        check_integer("codebook.ports_per_index", ports_per_index, high=num_ports - 1)
        check_search(search, num_ports)
        check_integer("codebook.iterations", iterations)
        check_number("codebook.tolerance", tolerance, 0, 1)
        self.num_ports, self.search, self.coherent = num_ports, search, search == "coherent"
        self.searches = REAL_SEARCHES
        self.iterations, self.tolerance = iterations, tolerance

        blocks = math.ceil((num_ports - 1) / ports_per_index)
        strongest_bits = (num_ports - 1).bit_length()
        self.profile_bits = DEFAULT_PROFILE_BITS
        if bits is None:
            budget = payload_bits(num_ports) - strongest_bits
            bits = budget // blocks
            if bits > MAX_BITS and ports_per_index > 1:
                raise InputError(
                    f"codebook.ports_per_index={ports_per_index} needs {bits} bits in each index "
                    f"to match Type II, and the limit is {MAX_BITS}: set codebook.bits"
                )
            bits = min(bits, MAX_BITS)
            self.profile_bits = min(budget - bits * blocks, MAX_PROFILE_BITS)
        check_integer("codebook.bits", bits, high=MAX_BITS)
        self.bits = bits
        # That of the best two-dimensional quantizer of a complex Gaussian, at high resolution.
        self.relative_error = 2 * 2 ** (-bits / ports_per_index)
        self.max_bits: int = strongest_bits + self.profile_bits + blocks * bits

        self.register_buffer("scales", torch.ones(2**self.profile_bits, blocks))
        self.register_buffer("words", torch.zeros(2**bits, ports_per_index, dtype=torch.complex64))
        self.register_buffer("error_ratio", torch.tensor(1.0))
        self.register_buffer("fitted", torch.tensor(False))

    def encode(self, measurement: Measurement) -> Report:
        strongest, blocks = self._split(self._coefficients(measurement))
        profiles = self._likely_profiles(blocks, min(PROFILE_TRIALS, len(self.scales)))
        scales = self.scales[profiles][..., None]
        scaled = blocks[:, None] / scales
        words = EUCLIDEAN.nearest(scaled.flatten(0, 2)[:, None], self.words)[1]
        words = words.reshape(scaled.shape[:3])
        best = power(self.words[words] * scales - blocks[:, None]).sum((2, 3)).argmin(1)
        samples = torch.arange(len(best), device=best.device)
        fields = ProductIndices(strongest, profiles[samples, best], words[samples, best])
        return Report(fields, torch.full_like(strongest, self.max_bits))

    def decode(self, report: Report, groups: Groups) -> Feedback:
        strongest, profile, words = report.fields
        values = self.words[words]
        scales = self.scales[profile][..., None].expand(values.shape)
        coefficients = self._join(strongest, values * scales, 1.0)
        variance = self._join(strongest, self.error_ratio * scales.square(), 0.0)
        return Feedback(coefficients[:, None, :, None], variance[:, None])

    def fit(self, train: Iterable[Measurement], validation: Iterable[Measurement]) -> FitLog:
        """There is one variant, so `validation` is not read."""
        data = gather(self._coefficients(measurement) for measurement in train)
        if data.usable < len(self.words):
            raise InputError(
                f"codebook.bits={self.bits} makes {len(self.words):,} codewords, and there are "
                f"fewer samples to fit them on: {data.describe('training samples')}"
            )
        blocks = self._split(data.rows)[1]
        # With these weights, the distortion is the error's share of each sample's power.
        weights = 1 / (1 + power(blocks).sum((1, 2)))
        profiles = self._fit_profiles(blocks, weights)

        kept = torch.randperm(len(blocks))[: self._budget(len(self.words)) // blocks.shape[1] + 1]
        blocks, weights = blocks[kept], weights[kept]
        scales = self.scales[self._likely_profiles(blocks, 1)[:, 0]]
        scaled = (blocks / scales[..., None]).flatten(0, 1)[:, None]
        points = Points(scaled, (weights[:, None] * scales.square()).flatten())
        words = self._cluster(points, len(self.words), self.words)
        self.words.copy_(words.words)
        self.error_ratio.fill_(words.distortion[-1] / blocks.shape[2])
        self.fitted.fill_(True)
        return FitLog(
            {"distortion/profiles": profiles.distortion, "distortion/words": words.distortion},
            f"Took a product quantizer (our extension) of {blocks.shape[1]} indices of {self.bits} "
            f"bits, {self.max_bits} bits in all; fitted on {data.describe('samples')}.",
        )

    def arrays(self) -> dict[str, Tensor]:
        """Block b of a report is `scales[profile, b] * codewords[words[b]]`."""
        return {"codewords": self.words, "scales": self.scales}

    def _fit_profiles(self, blocks: Blocks, weights: Tensor) -> Clustering:
        count = min(len(self.scales), max(len(blocks) // SAMPLES_PER_PROFILE, 1))
        powers = power(blocks).mean(2)
        points = Points(powers.sqrt()[:, None].to(blocks.dtype), weights)
        earlier = self.scales[:count].to(blocks.dtype)
        profiles = self._cluster(points.thinned(self._budget(count)), count, earlier)
        # A scale is the root of its cluster's mean power. One average sample joins each cluster,
        # so that a small one cannot rule a port out.
        index = EUCLIDEAN.nearest(points.vectors, profiles.words)[1]
        sums = powers.mean(0).repeat(count, 1).index_add_(0, index, powers)
        scales = (sums / (1 + index.bincount(minlength=count)[:, None])).sqrt()
        rows = torch.arange(len(self.scales)) % count
        self.scales.copy_(torch.where(scales > 0, scales, 1)[rows])
        return profiles

    def _likely_profiles(self, blocks: Blocks, count: int) -> Int[Tensor, "sample count"]:
        """The profiles under which the blocks, taken as Gaussian, are most likely."""
        precision = self.scales.square().reciprocal()
        surprise = power(blocks).mean(2) @ precision.T - precision.log().sum(1)
        return surprise.topk(count, largest=False).indices

    def _cluster(self, points: Points, count: int, earlier: Words) -> Clustering:
        start = earlier if self.fitted else seed_words(points, count, EUCLIDEAN)
        return lloyd(points, start, EUCLIDEAN, self.iterations, self.tolerance)

    @staticmethod
    def _budget(words: int) -> int:
        """The points beyond which a table of so many words gains next to nothing."""
        return max(MIN_POINTS, POINTS_PER_WORD * words)

    def _coefficients(self, measurement: Measurement) -> Complex[Tensor, "sample port"]:
        return port_coefficients(measurement.channel, str(self.search))[:, 0]

    def _others(self, strongest: Tensor) -> Int[Tensor, "sample slot"]:
        slots = torch.arange(self.num_ports - 1, device=strongest.device)
        return slots + (slots >= strongest[:, None])

    def _split(self, coefficients: Complex[Tensor, "sample port"]) -> tuple[Tensor, Blocks]:
        peak_power, strongest = power(coefficients).max(1)
        peak = coefficients.gather(1, strongest[:, None])
        others = coefficients.gather(1, self._others(strongest))
        relative = divide(others * peak.conj(), peak_power[:, None])
        shape = self.scales.shape[1], self.words.shape[1]
        padded = pad(relative, (0, math.prod(shape) - relative.shape[1]))
        return strongest, padded.unflatten(1, shape)

    def _join(self, strongest: Tensor, blocks: Tensor, peak: float) -> Tensor:
        ports = blocks.new_full((len(blocks), self.num_ports), peak)
        others = blocks.flatten(1)[:, : self.num_ports - 1]
        return ports.scatter_(1, self._others(strongest), others)
