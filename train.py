"""The same as `csilab-train`."""

from csilab.cli import train

if __name__ == "__main__":
    train()
