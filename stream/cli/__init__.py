"""The `beliefstream` command: one subcommand a module."""
