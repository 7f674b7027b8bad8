estimators:
  dishwasher:
    description: What is the dishwasher doing?
    kind: hmm
    topic: tele/{entity}/SENSOR      # a Tasmota plug: {"ENERGY": {"Power": 1874}}
    states: {off: 0.9, wash: 0.04, heat: 0.02, pause: 0.01, dry: 0.02, drain: 0.01}
    step: 10s
    window: 1080                     # three hours, for only the end of a cycle explains its quiet spells
    dwell:
      off: 12h
      wash: 12min
      heat: 12min
      pause: {mean: 3min, sd: 2min}
      dry: {mean: 30min, sd: 12min}  # it draws no power, and only its place and length tell it from off
      drain: {mean: 45s, sd: 30s}
    next:
      off: [wash]
      wash: {heat: 4, pause: 4, dry: 2, off: 0.1}
      heat: {wash: 4, pause: 1, dry: 1}
      pause: [wash, heat]
      dry: {drain: 4, off: 1}        # most pump out once more at the very end
      drain: [off]
    hysteresis: 0.3                  # the lead that another state needs to take over
    inputs:
      power:                         # no `hold`: a plug that reports on change is silent for hours
        field: ENERGY.Power
        independent_after: 15s
        bins:                        # the share of its time that each phase spends in each band, in watts
          off: &quiet {"< 5": 0.998, "[5, 1000)": 0.0019, ">= 1000": 0.0001}
          wash: &pumping {"< 5": 0.05, "[5, 1000)": 0.949, ">= 1000": 0.001}
          heat: {"< 5": 0.001, "[5, 1000)": 0.019, ">= 1000": 0.98}
          pause: *quiet
          dry: *quiet
          drain: *pumping
