from tests.store.conftest import impatient, log, no_pauses  # noqa: F401
