"""The REST API and the memory proxy."""

from jepa_memory.extras import needs

with needs("server"):
    import fastapi  # noqa: F401
    import prometheus_client  # noqa: F401
    import uvicorn  # noqa: F401
