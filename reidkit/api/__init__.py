"""The public functions and classes, which `reidkit` itself exposes."""
