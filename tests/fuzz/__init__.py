"""libFuzzer targets, and what makes their seeds."""
