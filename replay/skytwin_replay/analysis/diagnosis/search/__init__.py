"""Why a search for an object failed, and its story."""
