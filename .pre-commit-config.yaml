# The checks of `make lint`, with the versions in .venv. To turn them on: .venv/bin/pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy
        language: system
        files: ^(controller|store|migrations)/.*\.py$
        pass_filenames: false
      - id: import-linter
        name: import-linter
        entry: .venv/bin/lint-imports
        language: system
        files: ^(controller|store)/.*\.py$|^\.importlinter$
        pass_filenames: false
      - id: front-end
        name: ESLint and tsc
        entry: make lint-web
        language: system
        files: ^controller/web/.*\.(js|ts)$|^eslint\.config\.js$|^tsconfig\.json$
        pass_filenames: false
