"""Search by description: what a person wears and carries. Nothing here predicts age, sex or ethnicity."""
