"""The Hydra configs, installed as `csilab.conf`."""
