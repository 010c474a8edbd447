site_name: steepest
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src/python]
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            show_root_heading: true
            show_source: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - index.md
  - Guides:
      - text.md
      - encoder.md
      - least-squares.md
      - lasso.md
      - classification.md
      - svm.md
      - sgd.md
      - linear-models.md
      - adding-a-loss.md
      - adding-a-penalty.md
      - optimization.md
      - generalization.md
      - neural.md
      - text-nets.md
      - layers.md
      - generative.md
      - word-vectors.md
      - reduction.md
      - latent.md
      - tutorial-decisions.md
      - mdp.md
      - mdp-solvers.md
      - reachability.md
      - reinforcement.md
      - bandits.md
      - large-data.md
      - onnx.md
      - c-api.md
      - from-scikit-learn.md
  - Files:
      - command-line.md
      - model-files.md
      - mdp-files.md
  - Reference:
      - api.md
      - plots.md
      - configuration.md
      - limits.md
      - survey.md
      - performance.md
      - architecture.md
