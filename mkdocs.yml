site_name: steepest
# The site opens from its files, and asks no other host for anything.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [site.css]
markdown_extensions:
  - pymdownx.highlight: { noclasses: true, pygments_style: friendly }
  - pymdownx.superfences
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
  - tutorial-reviews.md
  - Guides:
      - text.md
      - text-method.md
      - vectorizers.md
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
      - neural-training.md
      - text-nets.md
      - layers.md
      - generative.md
      - word-vectors.md
      - reduction.md
      - latent.md
      - clustering.md
      - hmm.md
      - topics.md
      - latent-features.md
      - tutorial-decisions.md
      - mdp.md
      - mdp-solvers.md
      - reachability.md
      - reinforcement.md
      - bandits.md
      - large-data.md
      - dask.md
      - onnx.md
      - c-api.md
      - from-scikit-learn.md
      - from-fasttext.md
      - from-gensim.md
  - Files:
      - command-line.md
      - review-files.md
      - model-files.md
      - mdp-files.md
  - Reference:
      - api/index.md
      - api/text.md
      - api/linear.md
      - api/optimize.md
      - api/generalization.md
      - api/neural.md
      - api/generative.md
      - api/embedding.md
      - api/reduction.md
      - api/latent.md
      - api/mdp.md
      - api/rl.md
      - api/dask.md
      - api/plot.md
      - api/kernels.md
      - api/capi.md
      - plots.md
      - configuration.md
      - limits.md
      - survey.md
      - performance.md
      - architecture.md
      - design-notes.md
      - adding-a-kernel.md
