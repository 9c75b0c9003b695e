"""Visits: who came, how long they stayed, and in which zones. All of it is derived from stored tracks."""
