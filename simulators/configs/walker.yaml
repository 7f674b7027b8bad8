estimators:
  walker:
    description: Where is the lost walker, and which ground has really been searched?
    kind: search
    grid: {lat: 46.28, lon: 13.86, size: 4km, cell: 20m}
    prior:
      rings:                                      # how far from where they were last seen
        quantiles: {0.25: 300m, 0.5: 600m, 0.75: 1km, 0.95: 1.6km}
    sensors:
      team:
        topic: walker/{entity}/team/{searcher}    # {"lat": 46.2778, "lon": 13.8581}
        sweep: {width: 40m, max_gap: 2min, max_speed: 3m/s}
        false_alarm: 0.001
      drone:
        topic: walker/{entity}/drone/{searcher}
        sweep: {width: 60m, max_gap: 1min, max_speed: 20m/s}
        false_alarm: 0.01
