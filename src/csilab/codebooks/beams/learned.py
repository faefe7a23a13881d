"""The clustering paper's codebook: beams learned from a site's channels by K-means."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from csilab.codebooks.beams.base import BeamCodebook
from csilab.codebooks.beams.choice import choose, held_out_gains
from csilab.codebooks.beams.dataset import gather, normalized_layers
from csilab.codebooks.beams.dft import Dft
from csilab.codebooks.beams.distances import CHORDAL, EUCLIDEAN, Points, Words
from csilab.codebooks.beams.lloyd import Clustering, lloyd, seed_words
from csilab.codebooks.beams.steering import nearest_steering
from csilab.errors import InputError, check_choice, check_integer, check_number
from csilab.phy.linalg import power, unit_norm
from csilab.phy.records import FitLog, Measurement
from csilab.phy.system import System

DISTANCES = {"chordal": CHORDAL, "euclidean": EUCLIDEAN}
CODEWORDS = ("centroid", "steering")

# Variants are first compared on a subset, and only the best go on to all the data.
TRIAL_POINTS_PER_BEAM = 32
MIN_TRIAL_POINTS = 8192
TRIAL_TOLERANCE = 3e-3
VALIDATION_SAMPLES = 8192


class Recipe(NamedTuple):
    """One clustering. Each DFT beam joins its data with the weight of `prior` channels."""

    distance: str
    start: str = "seeded"
    prior: int = 0

    def __str__(self) -> str:
        start = "" if self.start == "seeded" else f"_from_{self.start}"
        return self.distance + start + (f"_prior{self.prior}" if self.prior else "")


class Variant(NamedTuple):
    recipe: Recipe
    codeword: str

    def __str__(self) -> str:
        return f"{self.recipe} with {self.codeword} codewords"


class KMeansBeams(BeamCodebook):
    """Clusters each subband's channel into 2^`bits` groups and makes a beam of each.

    With both `distance` and `codeword` named, it is that variant alone. Where either is "auto",
    validation chooses among the variants and DFT. Until it is fitted, it holds the DFT beams.
    A second `fit` starts from the first one's beams: the paper's periodic update.
    """

    fitted: Tensor
    dft: Words

    def __init__(
        self,
        system: System,
        num_ports: int | None = None,
        bits: int | None = None,
        distance: str = "auto",
        codeword: str = "auto",
        iterations: int = 100,
        tolerance: float = 3e-4,
    ) -> None:
        super().__init__(system, num_ports, bits)
        check_choice("codebook.distance", distance, ("auto", *DISTANCES))
        check_choice("codebook.codeword", codeword, ("auto", *CODEWORDS))
        check_integer("codebook.iterations", iterations)
        check_number("codebook.tolerance", tolerance, 0, 1)
        self.distance, self.codeword = distance, codeword
        self.iterations, self.tolerance = iterations, tolerance
        self.register_buffer("dft", Dft(system, bits=self.bits).codewords, persistent=False)
        self.register_buffer("codewords", self.dft.clone())
        self.register_buffer("fitted", torch.tensor(False))

    def fit(self, train: Iterable[Measurement], validation: Iterable[Measurement]) -> FitLog:
        """The curves hold each clustering's mean squared distance, iteration by iteration."""
        data = gather(normalized_layers(measurement.channel) for measurement in train)
        if data.usable < len(self.dft):
            raise InputError(
                f"codebook.bits={self.bits} makes {len(self.dft):,} beams, and there are fewer "
                f"samples to fit them on: {data.describe('training channels')}"
            )
        points = Points(data.rows, torch.ones(len(data.rows), device=data.rows.device))
        start = "earlier" if self.fitted else "seeded"
        if "auto" in (self.distance, self.codeword):
            codewords, runs, verdict = self._compare(points, start, validation)
        else:
            variant = Variant(Recipe(self.distance, start), self.codeword)
            runs = {variant.recipe: self._cluster(points, variant.recipe, self.tolerance)}
            codewords, verdict = self._beams(variant, runs), f"Took {variant}, as configured"
        self.codewords.copy_(codewords)
        self.fitted.fill_(True)
        curves = {f"distortion/{recipe}": run.distortion for recipe, run in runs.items()}
        return FitLog(curves, f"{verdict}; fitted on {data.describe('channels')}.")

    def _variants(self, start: str) -> list[Variant]:
        recipes = [
            Recipe("chordal", start),
            Recipe("euclidean", start),
            Recipe("chordal", "seeded", prior=2),
            Recipe("chordal", "dft", prior=4),
            Recipe("chordal", "dft", prior=16),
        ]
        return [
            Variant(recipe, codeword)
            for recipe in recipes
            for codeword in CODEWORDS
            if self.distance in ("auto", recipe.distance) and self.codeword in ("auto", codeword)
        ]

    def _compare(
        self, points: Points, start: str, validation: Iterable[Measurement]
    ) -> tuple[Words, dict[Recipe, Clustering], str]:
        variants = self._variants(start)
        trial = points.thinned(max(MIN_TRIAL_POINTS, TRIAL_POINTS_PER_BEAM * len(self.dft)))
        subset = trial.size < points.size
        tolerance = max(self.tolerance, TRIAL_TOLERANCE) if subset else self.tolerance
        recipes = dict.fromkeys(variant.recipe for variant in variants)
        runs = {recipe: self._cluster(trial, recipe, tolerance) for recipe in recipes}

        if subset:
            beams = [self._beams(variant, runs) for variant in variants]
            means = held_out_gains(beams, validation, VALIDATION_SAMPLES).mean(1)
            # Few points favor the cautious variants, so the plain one always goes on too.
            finalists = dict.fromkeys([variants[0].recipe, variants[int(means.argmax())].recipe])
            for recipe in finalists:
                runs[recipe] = self._cluster(points, recipe, self.tolerance, runs[recipe].words)
            variants = [variant for variant in variants if variant.recipe in finalists]

        candidates = {"dft": self.dft}
        if self.fitted:
            candidates["the earlier codebook"] = self.codewords
        candidates |= {str(variant): self._beams(variant, runs) for variant in variants}
        gains = held_out_gains(list(candidates.values()), validation, VALIDATION_SAMPLES)
        taken, means = choose(gains)
        name = list(candidates)[taken]
        if gains.shape[1] == 0:
            reason = "as there is no validation sample to choose on"
        elif taken == 0:
            reason = (
                f"as nothing clearly beat its gain of {means[0]:.3f} on {gains.shape[1]:,} "
                f"validation samples (best other: {max(means[1:]):.3f})"
            )
        else:
            reason = (
                f"with a gain of {means[taken]:.3f} against dft's {means[0]:.3f} on "
                f"{gains.shape[1]:,} validation samples"
            )
        return candidates[name], runs, f"Took {name}, {reason}"

    def _cluster(
        self, points: Points, recipe: Recipe, tolerance: float, words: Words | None = None
    ) -> Clustering:
        distance = DISTANCES[recipe.distance]
        if recipe.prior:
            beams = points.vectors.new_zeros(len(self.dft), *points.vectors.shape[1:])
            beams[:, 0] = self.dft
            weights = points.weights.new_full((len(beams),), recipe.prior)
            points = Points(
                torch.cat([points.vectors, beams]), torch.cat([points.weights, weights])
            )
        if words is None and recipe.start == "seeded":
            words = seed_words(points, len(self.dft), distance)
        elif words is None:
            words = self.dft if recipe.start == "dft" else self.codewords
        return lloyd(points, words, distance, self.iterations, tolerance)

    def _beams(self, variant: Variant, runs: dict[Recipe, Clustering]) -> Words:
        centroids = runs[variant.recipe].words
        if variant.codeword == "steering":
            return nearest_steering(self.system, centroids)
        # The Euclidean mean of opposite channels is zero, which is no beam.
        vanished = power(centroids).sum(1, keepdim=True) == 0
        return torch.where(vanished, self.dft, unit_norm(centroids, 1))
