from csilab.channels.urban import UrbanMacro
from csilab.codebooks.type2 import Type2
from csilab.link import FeedbackLink
from csilab.phy.air import Air, Snr
from csilab.phy.system import System
from csilab.runs.api import evaluate
from csilab.selectors.classical import Paired

system = System()
pair, air = UrbanMacro(system).sample(1000, seed=0), Air(system, Snr(db=5))
link = FeedbackLink(system, Paired(system), Type2(system, num_ports=32), num_ports=32)
scores = evaluate(link, pair, air)
print(f"{scores['bits'].max():.0f} bits, SGCS {scores['sgcs'].mean():.3f}")
