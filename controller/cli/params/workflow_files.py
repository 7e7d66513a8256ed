"""Reading the workflow files that a command is given."""

from collections.abc import Iterable

import click

from tiphys.controller.documents.yaml_files import Document, read_documents
from tiphys.controller.local.submission import SubmissionError


def read_files(files: Iterable[str]) -> list[Document]:
    return [document for file in files for document in _read(file)]


def _read(file: str) -> list[Document]:
    try:
        with click.open_file(file, "rb") as source:
            documents = read_documents(source.read(), file)
    except OSError as error:
        raise SubmissionError(f"cannot read {file}: {error.strerror}") from error
    if not documents:
        raise SubmissionError(f"{'standard input' if file == '-' else file} holds no Workflow")
    return documents
