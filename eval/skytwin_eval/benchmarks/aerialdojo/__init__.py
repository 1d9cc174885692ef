"""Exporting to AerialDojo's layout, and recording inside its evaluator."""
