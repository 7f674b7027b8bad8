estimators:
  rooms:
    description: Which room is this Bluetooth tag in?
    kind: hmm
    field: rssi                      # each receiver sends {"rssi": -71}
    hold: 30s
    states: [hall, kitchen, lounge, bedroom, away]
    step: 2s
    dwell: {hall: 30s, kitchen: 5min, lounge: 10min, bedroom: 10min, away: 15min}
    next:                            # the doors
      hall: {kitchen: 3, lounge: 3, bedroom: 3, away: 1}
      kitchen: [hall, lounge]
      lounge: [hall, kitchen]
      bedroom: [hall]
      away: [hall]
    threshold: 0.8                   # the state changes only when another is this likely
    inputs:
      hall:
        topic: ble/{entity}/hall
        independent_after: 8s
        silence: &unheard {hall: 0.02, kitchen: 0.02, lounge: 0.02, bedroom: 0.02, away: 0.99}
        gaussian:
          hall: &here {mean: -64, sd: 6}
          kitchen: &near {mean: -75, sd: 6}
          lounge: *near
          bedroom: *near
          away: &far {mean: -85, sd: 6}
      kitchen:
        topic: ble/{entity}/kitchen
        independent_after: 8s
        silence: *unheard
        gaussian: {hall: *near, kitchen: *here, lounge: *near, bedroom: *far, away: *far}
      lounge:
        topic: ble/{entity}/lounge
        independent_after: 8s
        silence: *unheard
        gaussian: {hall: *near, kitchen: *near, lounge: *here, bedroom: *far, away: *far}
      bedroom:
        topic: ble/{entity}/bedroom
        independent_after: 8s
        silence: *unheard
        gaussian: {hall: *near, kitchen: *far, lounge: *far, bedroom: *here, away: *far}
