"""K-means beams beside faiss, on 200,000 ray channels of 32 antennas with 256 beams."""

import faiss
import torch
from common import Row, best_time, peak_memory_gb, show

from csilab.channels.base import Split
from csilab.channels.rays import RayModel
from csilab.codebooks.beams.choice import held_out_gains, hold_out
from csilab.codebooks.beams.dataset import normalized_layers
from csilab.codebooks.beams.distances import CHORDAL, Points
from csilab.codebooks.beams.learned import KMeansBeams
from csilab.codebooks.beams.lloyd import lloyd
from csilab.kernels.nearest import as_real
from csilab.phy.linalg import phasor, unit_norm
from csilab.phy.records import Measurement
from csilab.phy.system import System

SYSTEM = System(horizontal=32, vertical=1, polarizations=1, subbands=1, users=1)
SAMPLES, BITS, FAISS_ITERATIONS = 200_000, 8, 20

MILLION = f"""
from csilab.channels.rays import RayModel
from csilab.codebooks.beams.learned import KMeansBeams
from csilab.phy.records import Measurement
from csilab.phy.system import System
system = {SYSTEM!r}
chunks = [Measurement(pair.downlink, None) for pair in RayModel(system, 60).generate(1_008_192)]
KMeansBeams(system, bits=10, iterations=1).fit(chunks[8:], chunks[:8])
"""


def chunks(count, split):
    downlink = RayModel(SYSTEM, spread_deg=60).sample(count, split=split).downlink
    return [Measurement(part, None) for part in downlink.split(4096)]


def measure():
    torch.manual_seed(0)
    faiss.omp_set_num_threads(torch.get_num_threads())
    train = chunks(SAMPLES, Split.TRAIN)
    validation, test = chunks(4096, Split.VALIDATION), chunks(20_000, Split.TEST)
    vectors = torch.cat([normalized_layers(chunk.channel) for chunk in train])
    # faiss knows only the Euclidean distance. It gets the channels in the form that suits it best,
    # at unit norm and with the phase of the middle antenna removed, and that work is not timed.
    aligned = as_real(vectors[:, 0] * phasor(-vectors[:, 0, 16:17].angle())).numpy()

    def gain(codewords):
        return held_out_gains([codewords], hold_out(test)).mean().item()

    def run_faiss(**settings):
        peer = faiss.Kmeans(64, 2**BITS, niter=FAISS_ITERATIONS, **settings)
        seconds = best_time(lambda: peer.train(aligned), repeats=2)
        centroids = torch.view_as_complex(torch.from_numpy(peer.centroids).unflatten(1, (-1, 2)))
        return seconds, gain(unit_norm(centroids, 1))

    def run_ours(repeats=2, **settings):
        fits = []

        def fit():
            fits.append(KMeansBeams(SYSTEM, bits=BITS, **settings))
            fits[-1].fit(train, validation)

        return best_time(fit, repeats), gain(fits[-1].codewords)

    def row(work, ours, peer):
        text = "{:.2f} s, gain {:.3f}".format
        return Row(
            work, text(*ours), "faiss: " + text(*peer), f"{ours[0] / peer[0]:.2f} × its time"
        )

    whole, sampled = run_faiss(max_points_per_centroid=SAMPLES), run_faiss()
    for iterations in range(1, FAISS_ITERATIONS + 1):
        quick = run_ours(distance="chordal", codeword="centroid", iterations=iterations)
        if quick[1] >= whole[1]:
            break

    points = Points(vectors, torch.ones(SAMPLES))
    step = best_time(lambda: lloyd(points, vectors[: 2**BITS, 0], CHORDAL, iterations=1))
    peer_step = whole[0] / FAISS_ITERATIONS
    return [
        row(
            f"K-means to the gain of faiss's 20 iterations (iterations={iterations})", quick, whole
        ),
        row("The same, beside faiss's default subset of 65,536 channels", quick, sampled),
        row("The default K-means fit: every variant, to convergence", run_ours(repeats=1), whole),
        Row(
            "One chordal iteration",
            f"{step * 1e3:.0f} ms",
            f"faiss, Euclidean: {peer_step * 1e3:.0f} ms",
            f"{step / peer_step:.2f} × its time",
        ),
        Row("K-means on a million channels, 1,024 beams", f"{peak_memory_gb(MILLION):.2f} GB"),
    ]


if __name__ == "__main__":
    show(measure())
