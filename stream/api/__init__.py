"""The classes and functions that `import stream` gives."""
