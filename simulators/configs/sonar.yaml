estimators:
  sonar:
    description: Where is the wreck, and where should the boat look next?
    kind: search
    grid: {x: [-30, 30], y: [-30, 30], cell: 1}
    prior: {gaussian: {x: 0, y: 0, sigma: 10}}
    suggest: 100                            # the sonar scans this many cells at a time
    publish: every                          # the boat waits for each answer
    sensors:
      sonar:
        topic: sonar/{entity}/{searcher}    # {"x": 10, "y": 5, "cells": [[7, 3], [8, 3]]}
        radial: {p0: 0.975, decay: 0.925}   # detection = p0 * decay ** distance
        false_alarm: 0.001
        contact_error: 0.25                 # a contact gives the wreck's position, not the boat's
