import csilab

system = csilab.System()
pair, air = csilab.simulate(1000), csilab.Air(system, csilab.Snr(db=5))
link = csilab.FeedbackLink(system, csilab.Paired(system), csilab.Type2(system))
scores = csilab.evaluate(link, pair, air)
print(f"{scores['bits'].max():.0f} bits, SGCS {scores['sgcs'].mean():.3f}")
