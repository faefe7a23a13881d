# As paired, with the powers shrunk toward their training mean.
_target_: csilab.selectors.classical.Wiener
