"""A chat model with an OpenAI-compatible API, flown as a policy."""
