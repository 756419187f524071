"""`portkit bench`: checks a kernel and its peers, then times them in turn. The tuner measures with the same parts."""
