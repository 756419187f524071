"""What every layer needs: errors, diagnostics, reading and writing files, and worker processes."""
