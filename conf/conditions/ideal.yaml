timing_offset_ns: 0.0  # of the UE's clock, unknown to the base station
pilot_overhead: false  # true: rates are net of the resource elements that CSI-RS takes
regularization: 0.0  # of zero-forcing, on estimates of unit norm
pilot_period_slots: 5  # for the overhead
pilot_elements: 32  # noisy CSI-RS has the energy of this many resource elements in each block
