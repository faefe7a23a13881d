"""The clustering paper's codebook: beams learned from a site's channels by K-means."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor

from csilab.codebooks.beams.base import BeamCodebook
from csilab.codebooks.beams.choice import (
    HeldOut,
    choose,
    design_effect,
    explain,
    held_out_gains,
    hold_out,
)
from csilab.codebooks.beams.dataset import gather, normalized_layers
from csilab.codebooks.beams.dft import Dft
from csilab.codebooks.beams.distances import CHORDAL, EUCLIDEAN, Distance, Points
from csilab.codebooks.beams.lloyd import Clustering, lloyd, seed_words
from csilab.codebooks.beams.steering import nearest_steering
from csilab.errors import InputError, check_choice, check_integer, check_number
from csilab.kernels.nearest import Words
from csilab.phy.linalg import power, unit_norm
from csilab.phy.records import FitLog, Measurement
from csilab.phy.system import System

DISTANCES = {"chordal": CHORDAL, "euclidean": EUCLIDEAN}
CODEWORDS = ("centroid", "steering")

# Much data is first clustered on a subset. That is a cheap start, and a cheap trial of variants.
TRIAL_POINTS_PER_BEAM = 32
MIN_TRIAL_POINTS = 8192
TRIAL_TOLERANCE = 3e-3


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
    """Clusters each subband's channel into 2^`bits` groups, and makes a beam of each group.

    `distance` is "chordal" or "euclidean". With `codeword="centroid"` the beam is the group's
    centroid, and with "steering" the steering vector nearest to it. Where either is "auto",
    validation data chooses among those variants and DFT. `lloyd` takes `iterations` and
    `tolerance`. Until it is fitted, the codebook holds the DFT beams. A second `fit` starts from
    the first one's beams: the paper's periodic update.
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
        tolerance: float = 1e-4,
    ) -> None:
        super().__init__(system, num_ports, bits)
        check_choice("codebook.distance", distance, ("auto", *DISTANCES))
        check_choice("codebook.codeword", codeword, ("auto", *CODEWORDS))
        check_integer("codebook.iterations", iterations)
        check_number("codebook.tolerance", tolerance, 0, 1)
        self.distance, self.codeword = distance, codeword
        self.iterations, self.tolerance = iterations, tolerance
        self._trial_size = max(MIN_TRIAL_POINTS, TRIAL_POINTS_PER_BEAM * 2**self.bits)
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
            codewords, runs, verdict = self._compare(points, start, hold_out(validation))
        else:
            recipe = Recipe(self.distance, start)
            variant = Variant(recipe, self.codeword)
            words = None
            if points.size > self._trial_size and not self.fitted:
                words = self._try(points.thinned(self._trial_size), recipe).words
            runs = {recipe: self._cluster(points, recipe, words)}
            codewords, verdict = self._beams(variant, runs), f"Took {variant}, as configured"
        self.codewords.copy_(codewords)
        self.fitted.fill_(True)
        curves = {f"distortion/{recipe}": run.distortion for recipe, run in runs.items()}
        return FitLog(curves, f"{verdict}; fitted on {data.describe('channels')}.")

    def _variants(self, start: str, effect: float) -> list[Variant]:
        # Samples that come in groups cover fewer directions than their number suggests, and the
        # next group may lie anywhere. So priors count groups, and no variant goes without one.
        group = round(effect)
        least = group if group > 1 else 0
        recipes = [
            Recipe("chordal", start, least),
            Recipe("euclidean", start, least),
            Recipe("chordal", "seeded", 2 * group),
            Recipe("chordal", "dft", 4 * group),
            Recipe("chordal", "dft", 16 * group),
        ]
        return [
            Variant(recipe, codeword)
            for recipe in recipes
            for codeword in CODEWORDS
            if self.distance in ("auto", recipe.distance) and self.codeword in ("auto", codeword)
        ]

    def _compare(
        self, points: Points, start: str, held_out: HeldOut | None
    ) -> tuple[Words, dict[Recipe, Clustering], str]:
        if held_out is None:
            return self.dft, {}, "Took dft, as there is no validation sample to choose on"
        trial = points.thinned(self._trial_size)
        samples = min(trial.size, -(-points.size // self.system.subbands))
        effect = design_effect(trial.vectors, samples, held_out, self.dft)
        variants = self._variants(start, effect)
        recipes = dict.fromkeys(variant.recipe for variant in variants)
        if trial.size == points.size:
            runs = {recipe: self._cluster(points, recipe) for recipe in recipes}
        else:
            runs = {recipe: self._try(trial, recipe) for recipe in recipes}
            gains = held_out_gains([self._beams(variant, runs) for variant in variants], held_out)
            # Few points favor the cautious variants, so the boldest always goes on too.
            best = variants[int(gains.mean(1).argmax())]
            finalists = dict.fromkeys([variants[0].recipe, best.recipe])
            for recipe in finalists:
                runs[recipe] = self._cluster(points, recipe, runs[recipe].words)
            variants = [variant for variant in variants if variant.recipe in finalists]

        candidates = {"dft": self.dft}
        if self.fitted:
            candidates["the earlier codebook"] = self.codewords
        candidates |= {str(variant): self._beams(variant, runs) for variant in variants}
        choice = choose(held_out_gains(list(candidates.values()), held_out), effect)
        name = list(candidates)[choice.taken]
        return candidates[name], runs, f"Took {name}, {explain(choice, len(held_out))}"

    def _try(self, points: Points, recipe: Recipe) -> Clustering:
        return lloyd(*self._problem(points, recipe), tolerance=TRIAL_TOLERANCE)

    def _cluster(self, points: Points, recipe: Recipe, words: Words | None = None) -> Clustering:
        return lloyd(*self._problem(points, recipe, words), self.iterations, self.tolerance)

    def _problem(
        self, points: Points, recipe: Recipe, words: Words | None = None
    ) -> tuple[Points, Words, Distance]:
        """The points with the recipe's prior, the first words, and the distance."""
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
        return points, words, distance

    def _beams(self, variant: Variant, runs: dict[Recipe, Clustering]) -> Words:
        centroids = runs[variant.recipe].words
        if variant.codeword == "steering":
            return nearest_steering(self.system, centroids)
        # The Euclidean mean of opposite channels is zero, which is no beam.
        vanished = power(centroids).sum(1, keepdim=True) == 0
        return torch.where(vanished, self.dft, unit_norm(centroids, 1))
