"""Pictures and reports that explain masks, models and data."""
