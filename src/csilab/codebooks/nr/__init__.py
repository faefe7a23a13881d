"""The codebooks of 5G NR, to the bit: Type I, Rel-16 and Rel-17 (TS 38.214 and TS 38.212)."""
