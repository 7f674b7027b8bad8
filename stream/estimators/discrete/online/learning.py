"""The one call through which entities that learn get their own likelihoods and transitions."""

from stream.estimators.discrete.online.memory import Memory, optional

WEIGH, PREDICT, KEEP, COPY, SHOW, REFIT = range(6)


@optional
def learn(m: Memory, task: int, track: int, number: int) -> None:
    """Only declared here, so that the driver need not be compiled with it. `learner.kernel` provides it.

    | task | it | `number` |
    |---|---|---|
    | WEIGH | rewrites `m.entry_logs` for a value that the track has just taken | entry * inputs + input |
    | PREDICT | sets `m.moves` for the open step, and may rewrite `m.evidence`. Nothing is kept | |
    | KEEP | keeps the step that was last predicted, and learns from it | how many times it was taken |
    | COPY | copies its own part of the track | the track to copy to |
    | SHOW | fills in `learning`, `surprise`, the time remaining and `abnormality` | 1 if the open step is shown |
    | REFIT | takes up a label or a changed config | |
    """
