estimators:
  raft:
    description: Where has the life raft drifted to?
    kind: search
    grid: {lat: 58.5, lon: 2.0, size: 44km, cell: 250m}
    prior: {gaussian: {sigma: 4km}}                   # around the distress call
    motion:
      current: {east: 0.4m/s, north: 0.3m/s}
      wind: {speed: 7m/s, from: 270}
      leeway: {downwind: 0.035, crosswind: 0.01}
      diffusion: 50
      step: 1min
    sensors:
      helicopter:
        topic: raft/{entity}/helicopter/{searcher}    # {"lat": 58.43, "lon": 1.83}
        sweep: {width: 800m, curve: inverse_cube, max_gap: 2min, max_speed: 60m/s}
        false_alarm: 0.001
