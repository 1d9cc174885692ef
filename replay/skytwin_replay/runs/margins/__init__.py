"""Margins: how far a setting can go before the gates stop holding, read from a run."""
