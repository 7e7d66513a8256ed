"""The routes. Each that is in the OpenAPI document takes a token, and a test goes through them all."""
