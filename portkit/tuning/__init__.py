"""`portkit tune` searches for schedules and keeps them in `portkit.lock`, where calls find them."""
