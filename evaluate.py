"""The same as `csilab-evaluate`."""

from csilab.cli import evaluate

if __name__ == "__main__":
    evaluate()
