"""The block IR: what a whole block does with tiles, with its buffers, copies, waits and warp roles."""
