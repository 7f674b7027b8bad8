estimators:
  sparkplug:
    description: What is each press behind the gateway doing?
    kind: hmm
    format: sparkplug
    topic: spBv1.0/plant/+/+/{entity}   # every device of every edge node in the group
    states: {running: 0.55, idle: 0.25, straining: 0.1, down: 0.1}
    transitions:                     # from one reading to the next; what is left out cannot happen
      running: {running: 0.985, idle: 0.01, straining: 0.004, down: 0.001}
      idle: {idle: 0.97, running: 0.028, down: 0.002}
      straining: {straining: 0.975, running: 0.005, down: 0.02}
      down: {down: 0.975, idle: 0.025}
    inputs:
      current:                       # amperes
        field: Motor/Current
        gaussian:
          running: {mean: 12, sd: 2.5}
          idle: {mean: 5, sd: 1.8}
          straining: {mean: 14, sd: 3}
          down: {mean: 0.5, sd: 0.8}
      vibration:                     # mm/s
        field: Motor/Vibration
        lognormal:
          running: {median: 2, sigma: 0.4}
          idle: {median: 1, sigma: 0.45}
          straining: {median: 4, sigma: 0.4}
          down: {median: 0.3, sigma: 0.6}
