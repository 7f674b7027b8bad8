import os

# These JVMs are short-lived, and would spend most of their time compiling themselves.
os.environ.setdefault("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
