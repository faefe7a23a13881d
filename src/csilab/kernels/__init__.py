"""Fast paths, each beside a plain `*_reference` that reads like its equation.

A test holds each pair equal, and docs/speed.md gives each kernel's gain on a whole command.
"""
