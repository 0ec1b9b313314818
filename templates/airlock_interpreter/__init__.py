"""The code interpreter, which runs inside a sandbox. docs/interpreter.md describes it."""
