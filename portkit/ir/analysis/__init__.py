"""What can be learnt of a program without compiling it."""
