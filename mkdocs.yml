# `mkdocs serve` shows the manual. `scripts/lint` builds it, and fails on any warning.
site_name: nasop
site_description: Neural architecture and hyperparameter search, on Kubernetes or a laptop
strict: true
theme:
  name: mkdocs
  color_mode: auto
  highlightjs: false # it would come from a CDN
plugins: [search]
hooks: [tools/site_links.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - Tune a function on a laptop: tutorials/function.md
      - Move a script to a cluster: tutorials/cluster.md
      - Fit a model to a latency limit: tutorials/pretrained.md
  - Concepts:
      - Experiments: experiments.md
      - Search spaces: spaces.md
      - Searchers: searchers.md
      - Schedulers: schedulers.md
      - Workers: workers.md
      - Glossary: glossary.md
  - Guides:
      - Start a manifest: init.md
      - Tune your own code:
          - Tune a Python function: functions.md
          - Run your own program: programs.md
          - Report and checkpoint with the SDK: sdk.md
          - Connect a training library: callbacks.md
          - Move from Katib: from-katib.md
          - Move from Ray Tune: from-ray-tune.md
      - Search for a network:
          - Train with the built-in trainer: trainer.md
          - Load your data: data.md
          - Learn from a table: tables.md
          - Put choices in your own module: modules.md
          - Search for a cell: cells.md
          - Search with a supernet: one-shot.md
          - Meet a latency limit: hardware.md
          - Shrink a pretrained model: pretrained.md
          - Retrain the winner: workflow.md
          - Predict from new rows: predict.md
          - Export a network: export.md
      - Follow a search:
          - Read the results: results.md
          - Watch in a browser: ui.md
          - See which decisions matter: advice.md
          - Steer a running search: steering.md
      - Run a cluster:
          - Install on Kubernetes: install.md
          - Check a cluster: doctor.md
          - Share a cluster between teams: sharing.md
          - Monitor with Prometheus: monitoring.md
          - Connect Kueue, Argo CD or MLflow: integrations.md
          - Troubleshoot: failure-modes.md
  - Reference:
      - Manifest: reference.md
      - Command line: cli.md
      - Python: python.md
      - Layers: layers.md
      - Storage: storage.md
      - Security: security.md
      - Compatibility: compatibility.md
  - Benchmarks:
      - Searchers and schedulers: search-benchmarks.md
      - Architecture search: nas-benchmarks.md
      - Speed of trials: performance.md
      - The operator at scale: scale.md
  - Development:
      - Architecture: architecture.md
      - Contributing: repository/CONTRIBUTING.md
