"""`quorem serve`: OpenAI's API over a Batch, on Starlette. It needs the extra `serve`."""
