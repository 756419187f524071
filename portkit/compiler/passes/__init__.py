"""Functions from tile IR to tile IR, and the analyses they share. `pipeline` lists them in order."""
