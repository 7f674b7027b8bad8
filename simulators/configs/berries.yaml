estimators:
  berries:
    description: Where was this basket of berries picked?
    kind: posterior
    topic: berries/{entity}          # {"n": 7, "colour": "blue"}
    evidence: each                   # every berry is a new sample
    id: n                            # so that a repeated message counts once
    states: {lake: 0.3, bog: 0.45, ridge: 0.25}
    decide_at: 0.99
    inputs:
      colour:
        categorical:                 # the chance of each colour in each place
          lake: {black: 0.55, blue: 0.35, red: 0.1}
          bog: {black: 0.3, blue: 0.6, red: 0.1}
          ridge: {black: 0.3, blue: 0.35, red: 0.35}
