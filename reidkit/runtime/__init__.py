"""Model cards, and running models on each device."""
