"""What the command line reads."""

from fastapi import APIRouter

router = APIRouter(prefix="/api/v1", tags=["command line"])
