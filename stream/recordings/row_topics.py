"""The topic on which a table's rows, or a track's points, are sent."""

import re
from collections.abc import Collection

from stream.config.source import PLACEHOLDER, captures_of
from stream.errors import suggestion
from stream.recordings.options import ReadOptions, Wanted
from stream.recordings.source import File


def topic_template(file: File, options: ReadOptions, wanted: Wanted, columns: Collection[str]) -> str:
    """A topic whose only placeholders are among `columns`."""
    if options.topic:
        if re.search("[+#]", options.topic):
            raise file.error(f"--topic {options.topic!r} is a filter; give one topic, such as the device would use")
        for name in captures_of(options.topic):
            if name not in {*columns, "file"}:
                raise file.error(f"--topic needs a column {name!r}; {suggestion(name, [*columns, 'file'])}")
        template = options.topic
    elif "topic" in columns:
        return "{topic}"
    elif len(wanted.topics) == 1:
        template = "/".join("{file}" if level in ("+", "#") else level for level in wanted.topics[0].split("/"))
    else:
        raise file.error(f"say which topic it is for with --topic; the config reads {', '.join(wanted.topics[:8])}")
    own_name = re.sub("[{}+#]", "_", file.name)
    return PLACEHOLDER.sub(lambda found: found[0] if found[1] in columns else own_name, template)
