# Plain CSI-RS from each antenna; ignores ports and needs no uplink.
_target_: csilab.selectors.classical.PlainAntennas
