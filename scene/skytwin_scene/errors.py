"""The one exception that users are meant to see."""


class SkyTwinError(Exception):
    """Input that cannot be used. The message names the file or setting, the cause and a remedy."""
