"""Showing a store: CSV, HTML, MOT rows, video clips, evidence packs and harvests."""
