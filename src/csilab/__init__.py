"""A workbench for CSI feedback research in FDD massive MIMO."""
