mode: zero
