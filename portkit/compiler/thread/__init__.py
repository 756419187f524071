"""The thread IR: what each step of the block IR is for one thread, by the layouts of its tiles."""
