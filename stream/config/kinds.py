"""The one list of the kinds of estimator.

Each entry names a subclass of `stream.estimators.kinds.Kind`. It is imported when it is first needed, so a config
without a search never loads the code for one.
"""

from pkgutil import resolve_name
from typing import Any

KINDS = {
    "posterior": "stream.estimators.discrete.kind:PosteriorKind",
    "hmm": "stream.estimators.discrete.kind:HmmKind",
    "search": "stream.estimators.search.kind:SearchKind",
}


def load_kind(name: str) -> Any:
    return resolve_name(KINDS[name])
