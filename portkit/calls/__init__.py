"""From a Python call to a launch: binding arguments, choosing a variant, and remembering both."""
