"""The engine, live: between a broker, a store and a clock.

Theory of operation
-------------------

A batch passes four stages, and while one batch waits in a stage, the next may be in the one before.

1. `consumer` takes what the socket has read, and drops the broker's redeliveries.
2. `live_engine` makes it an entry of the journal, and queues each partition's share. A partition is some estimators
   with an engine of their own. All the quick ones share the main partition, and each search has one to itself.
3. A `worker` applies the entries of one partition, in order: the main one on the event loop, any other on a thread.
4. `committer` writes entries and outputs in the order in which they were made, and waits for the disk on a thread.
   Then messages are acknowledged, and `publisher` sends the outputs.

Two rules give the guarantee. A message is acknowledged only once its entry is committed. An output is published only
once it is committed, with the mark that its entry has been applied. So an engine may be slow, compiling, being rebuilt
or stopped: its entries wait in the journal, and nothing else waits for it.

Time is an entry too. Ticks, downtime and steps of the system clock go through the same stages, so a replay of the
journal needs no clock. `clock` says what the time is, and `consumer` when the timers may run.

A reload throws the engines away and recovers from the store, as a restart does, while the connection stays open.
`service` holds all this together, and begins and ends each connection.
"""
