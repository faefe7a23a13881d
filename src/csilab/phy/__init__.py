"""The physical layer: the system, ports, records, transforms, noise and precoding."""
