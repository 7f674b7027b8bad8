estimators:
  plugs:
    description: Is it running, and how long has it left? Each appliance is learned from its plug alone
    kind: hmm
    topic: plug/{entity}             # {"power": 1874}
    states: [off, running]           # in rising order of the first input
    step: 10s
    learn: true
    alerts:
      odd: {abnormal: true}          # a sudden change in what it draws, or a cycle that does not end
    inputs:
      power:
        independent_after: 1min      # the default: a value held this long counts as one sample
