"""First calls: the wait for a result in a fresh process, with empty disk caches."""
