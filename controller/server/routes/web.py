"""The web app."""

from fastapi import APIRouter

WORKER_MODULES: tuple[str, ...] = ()  # Imported in a worker process before the first request.

router = APIRouter()
