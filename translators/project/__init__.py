"""Which files a translation reads and writes, whatever its target."""
