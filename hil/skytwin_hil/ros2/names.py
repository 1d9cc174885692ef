"""The names that a user's settings may give to ROS 2."""

from typing import Annotated

from pydantic import Field

Namespace = Annotated[str, Field(pattern=r"^/?([A-Za-z_][A-Za-z0-9_]*(/|$))*$")]
FramePrefix = Annotated[str, Field(pattern=r"^([A-Za-z][A-Za-z0-9_/]*)?$")]
