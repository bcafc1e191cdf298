"""Drives the real node over DDS, for the demo, the live tests and the node's benchmark."""
