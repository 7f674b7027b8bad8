"""Posteriors and HMMs for many entities at once, as readings and clock ticks come.

Theory of operation. `driver.drive` walks the rows of a batch. For each it runs the entity's timers, applies the reading
to a *track*, and shows the estimate. A track is a belief with the evidence that is waiting to enter it: held values,
and what has been gathered in the open step. When a step ends, `recursion` predicts, weighs that evidence and
normalises, and `survivors` follows the most probable paths. A posterior is the track that does not move.

    reading -> evidence -> stepping -> recursion -> estimates -> alerts
                   |                       |            '------> remaining
               staleness               survivors -> segments, cycles

Most models have one track for each entity. One whose readings have their own times has three, which take
the same readings from one queue, sorted by time. The *head* takes each at once and gives the estimates. The *closed*
track follows a little behind, and gives segments and events. The *checkpoint* stays some readings further back, and
never runs on into a silence. A reading that belongs in a track's past has it rebuilt from the track behind it.

Timers are lazy: an entity's are run when it is next touched, in order and at their own times, so the result does not
depend on batches or ticks. Nothing here allocates. When a buffer is short of room, `drive` returns, and is called
again once it has more. A function marked `@optional` is compiled only for a model that needs it.
"""
