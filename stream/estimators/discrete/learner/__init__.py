"""`learn: true`: each entity finds its own levels and durations as it runs.

An entity keeps three bounded summaries of its past, and works its model out again from them from time to time. So an
early guess leaves nothing behind once the summaries say otherwise.

| summary | in | gives |
|---|---|---|
| clusters of the first input's values | `clusters` | each state's level (`levels`), and what is unusual (`faults`) |
| bursts: the stretches above the resting level | `bursts` | the cycles, with their pauses, and the blips between them |
| a coarse trace of the first input | `forecast` | which past cycles the present one is like, and so when it will end |

The online kernel does the filtering, decoding and timing, as it does for a fixed model. At each step it asks
`kernel.learn` for this entity's likelihoods and transitions. `progress` is where a quiet spell is weighed as a pause
or an end, and a burst as a blip or a start.
"""
