estimators:
  raft:
    description: Where has the life raft drifted to?
    kind: search
    grid: {lat: 58.5, lon: 2.0, size: 36km, cell: 250m}
    prior: {gaussian: {sigma: 3km}}                   # around the distress call
    motion:
      current: {file: raft-currents.nc, factor: 1}    # a made-up sea, with no times in it
      coast: raft-coast.geojson
      wind: {speed: 7m/s, from: 270}
      leeway: {downwind: 0.035, crosswind: 0.01, scatter: 0.006}
      error: 0.15m/s
      persistence: 12h
      step: 1min
    sensors:
      helicopter:
        topic: raft/{entity}/helicopter/{searcher}    # {"lat": 58.43, "lon": 1.83}
        sweep: {width: 800m, curve: inverse_cube, max_gap: 2min, max_speed: 60m/s}
        false_alarm: 0.001
