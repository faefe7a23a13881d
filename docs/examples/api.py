from csilab.channels.urban import UrbanMacro
from csilab.codebooks.type2 import Type2
from csilab.link import FeedbackLink
from csilab.metrics.scoring import Scorer
from csilab.phy.air import Air, Snr
from csilab.phy.system import System
from csilab.selectors.classical import Paired

system = System()
batch = Air(system, Snr(db=5)).sound(UrbanMacro(system).sample(1000, seed=0))
link = FeedbackLink(system, Paired(system), Type2(system, num_ports=32), num_ports=32)
outcome = link(batch)  # with .selection, .report and .estimate
scores = Scorer(batch)(outcome)
print(f"{outcome.report.bits[0]} bits, SGCS {scores['sgcs'].mean():.3f}")
