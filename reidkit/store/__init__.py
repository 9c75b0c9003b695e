"""A run's store, `results.sqlite`: all SQL, and the migrations between its formats."""
