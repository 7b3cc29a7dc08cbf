site_name: geomsindy
site_description: Find the governing equations of a dynamical system from data, and integrate them.

theme:
  font: false
  features:
    - content.code.copy
    - navigation.sections

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            # Types stand in the signatures, and a class documents its constructor's parameters.
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            docstring_section_style: list
            filters: ["!^_", "!^(fit|plan|scheme|sums|field_nodes)$"]
            heading_level: 3
            merge_init_into_class: true
            show_root_toc_entry: false
            show_source: false

markdown_extensions:
  - pymdownx.superfences
  - tables
  - toc: {permalink: true, toc_depth: 3}

exclude_docs: "*.py"

validation:
  anchors: warn

nav:
  - Home: index.md
  - Getting started: getting-started.md
  - Guide:
      - Data: data.md
      - Finding the form: forms.md
      - Bases: bases.md
      - Methods: methods.md
      - Constraints: constraints.md
      - Measured data: measured-data.md
      - Unknown constants: constants.md
      - When identification fails: failures.md
      - Results: results.md
      - Judging a model: judging.md
      - Plots: plots.md
      - Integrators: integrators.md
      - Mechanics: mechanics.md
      - Analysis: analysis.md
      - Maps: maps.md
      - Fields: fields.md
      - BuSyNet: busynet.md
  - Coming from:
      - PySINDy: pysindy.md
      - Julia: julia.md
  - Theory:
      - Choosing terms: theory/selection.md
      - Symplectic structure: theory/symplectic.md
      - How BuSyNet works: theory/busynet.md
  - Benchmarks:
      - Recovery: recovery.md
      - BuSyNet's accuracy: busynet-accuracy.md
      - Performance: performance.md
  - Architecture: architecture.md
  - File format: file-format.md
  - API reference: api.md
