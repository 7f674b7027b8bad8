estimators:
  occupancy:
    description: Is anyone in the room?
    kind: hmm
    states: {empty: 0.65, occupied: 0.35}
    step: 10s
    dwell: {empty: 90min, occupied: 50min}
    threshold: {occupied: 0.5}       # quick to say occupied,
    hysteresis: 0.35                 # and back to empty only below 0.15
    inputs:
      motion:
        topic: home/{entity}/motion  # {"occupancy": true}
        field: occupancy
        independent_after: 1min      # one movement keeps it on for a minute
        categorical:
          empty: {true: 0.02, false: 0.98}
          occupied: {true: 0.45, false: 0.55}
      sound:
        topic: home/{entity}/sound   # {"sound": 38.5}, in decibels
        hold: 2min
        independent_after: 90s
        gaussian:
          empty: {mean: 34, sd: 3}
          occupied: {mean: 41, sd: 5.5}
      co2:
        topic: home/{entity}/air     # {"co2": 612}, in ppm
        hold: 5min
        rate: {over: 4min, per: 1min}  # the level lags by an hour, but its rise does not
        independent_after: 4min
        gaussian:
          empty: {mean: -2.5, sd: 4.5}
          occupied: {mean: 4.5, sd: 4.5}
