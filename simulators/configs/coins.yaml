estimators:
  coins:
    description: Is the dealer tossing the fair coin or the loaded one?
    kind: hmm
    topic: coins/{entity}            # {"n": 7, "side": "heads"}
    id: n                            # so that a repeated message counts once
    states: {fair: 0.625, loaded: 0.375}
    transitions:                     # from one toss to the next
      fair: {fair: 0.97, loaded: 0.03}
      loaded: {fair: 0.05, loaded: 0.95}
    inputs:
      side:
        categorical:
          fair: {heads: 0.5, tails: 0.5}
          loaded: {heads: 0.9, tails: 0.1}
