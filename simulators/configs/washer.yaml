estimators:
  washer:
    description: What is the washing machine doing?
    kind: hmm
    topic: tele/{entity}/SENSOR      # a Tasmota plug: {"ENERGY": {"Power": 1874}}
    states: {off: 0.9, wash: 0.06, heat: 0.02, soak: 0.01, spin: 0.01}
    step: 10s
    dwell:
      off: 8h
      wash: 8min
      heat: 8min
      soak: {mean: 4min, sd: 2min}   # it looks like off, and only its place and length tell them apart
      spin: 4min
    next:
      off: [wash]
      wash: {heat: 3, soak: 3, spin: 5, off: 0.2}
      heat: [wash]
      soak: [wash]
      spin: {wash: 2, off: 1}
    hysteresis: 0.3                  # the lead that another state needs to take over
    inputs:
      power:                         # no `hold`: a plug that reports on change is silent for hours
        field: ENERGY.Power
        independent_after: 15s
        bins:                        # the share of its time that each phase spends in each band, in watts
          off: {"< 5": 0.989, "[5, 30)": 0.01, "[30, 250)": 0.0008, "[250, 1200)": 0.0001, ">= 1200": 0.0001}
          wash: {"< 5": 0.15, "[5, 30)": 0.15, "[30, 250)": 0.67, "[250, 1200)": 0.029, ">= 1200": 0.001}
          heat: {"< 5": 0.001, "[5, 30)": 0.001, "[30, 250)": 0.008, "[250, 1200)": 0.01, ">= 1200": 0.98}
          soak: {"< 5": 0.949, "[5, 30)": 0.05, "[30, 250)": 0.0008, "[250, 1200)": 0.0001, ">= 1200": 0.0001}
          spin: {"< 5": 0.001, "[5, 30)": 0.008, "[30, 250)": 0.09, "[250, 1200)": 0.9, ">= 1200": 0.001}
