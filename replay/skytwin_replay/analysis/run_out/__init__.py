"""The run-out: what an aircraft did after its flight had ended."""
