timing_offset_ns: 0.0  # each UE's clock is early or late by this much
pilot_overhead: false  # true: rates are net of the resource elements that CSI-RS takes
regularization: 0.0  # of zero-forcing, on estimates of unit norm
pilot_period_slots: 5  # for the overhead
pilot_elements: 32  # noisy CSI-RS has the energy of this many resource elements in each block
