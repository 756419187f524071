"""What ports to every C++ language share: the rules, their tables, and the driving of a project."""
