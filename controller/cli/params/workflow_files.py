"""Reading the workflow files that a command is given."""

import dataclasses
from collections.abc import Iterable
from typing import Any

import click

from tiphys.controller.cli.render.terminal import echo_stderr
from tiphys.controller.documents.yaml_files import Document, read_documents
from tiphys.controller.local.submission import SubmissionError, unused_parameters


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


def with_metadata(document: Document, metadata: dict[str, Any]) -> Document:
    return dataclasses.replace(document, body=document.body | {"metadata": metadata})


def warn_of_unused_parameters(documents: list[Document], parameters: dict[str, str]) -> None:
    for name in unused_parameters(documents, parameters):
        echo_stderr(f"-p {name}: no workflow declares or mentions this parameter.")
