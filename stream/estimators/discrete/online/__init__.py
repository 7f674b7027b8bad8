"""Posteriors and HMMs for many entities at once, as readings and clock ticks come.

`driver.drive` walks the rows of a batch. For each it runs the entity's timers, applies the reading to a *track*, and
shows the estimate. A track is a belief with the evidence that is waiting to enter it: held values, and what has
been gathered in the open step. A posterior is the track that does not move.

A stepped HMM whose readings have their own times keeps two tracks. The *head* takes each reading at once and gives
the estimates. The *closed* track follows `lateness` behind, through a queue sorted by time, and feeds the decoder.
When a reading comes out of order, the head is rebuilt from the closed track and the queue. Any other model has one
track that plays both parts.

Nothing here allocates. When a buffer is short of room, `drive` returns, and is called again once it has more.
"""
