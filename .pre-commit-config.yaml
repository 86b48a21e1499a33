# The hooks run the tool versions of pyproject.toml. Install them with:
#     sh packaging/uv.sh run pre-commit install
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: sh packaging/uv.sh run ruff check --fix --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: ruff-format
        name: ruff format
        entry: sh packaging/uv.sh run ruff format --force-exclude
        language: system
        types: [python]
        require_serial: true
      - id: import-linter
        name: import-linter
        entry: sh packaging/uv.sh run lint-imports
        language: system
        types: [python]
        pass_filenames: false
