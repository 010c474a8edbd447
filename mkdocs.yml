site_name: steepest
# The site opens from its files, and asks no other host for anything.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [site.css]
markdown_extensions:
  - pymdownx.highlight: { noclasses: true, pygments_style: default }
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
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
validation:
  omitted_files: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorials:
      - tutorial-reviews.md
      - tutorial-decisions.md
  - Moving from:
      - from-scikit-learn.md
      - from-fasttext.md
      - from-gensim.md
  - Text:
      - text.md
      - encoder.md
      - text-method.md
      - command-line.md
      - review-files.md
      - large-data.md
      - vectorizers.md
      - word-vectors.md
  - Linear models:
      - least-squares.md
      - lasso.md
      - classification.md
      - svm.md
      - sgd.md
      - linear-models.md
  - Networks:
      - neural.md
      - neural-training.md
      - text-nets.md
      - generative.md
  - Unsupervised learning:
      - reduction.md
      - latent.md
      - clustering.md
      - hmm.md
      - topics.md
      - latent-features.md
  - Decisions:
      - mdp.md
      - mdp-solvers.md
      - mdp-files.md
      - reachability.md
      - reinforcement.md
      - bandits.md
  - For any model:
      - optimization.md
      - generalization.md
      - plots.md
      - dask.md
      - model-files.md
      - onnx.md
      - configuration.md
  - Extending:
      - adding-a-loss.md
      - adding-a-penalty.md
      - layers.md
      - adding-a-kernel.md
      - c-api.md
      - architecture.md
      - design-notes.md
  - Reference:
      - performance.md
      - limits.md
      - survey.md
  - API:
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
