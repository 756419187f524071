site_name: portkit
site_dir: build/site
strict: true
use_directory_urls: false
exclude_docs: tools/
hooks: [docs/tools/hooks.py]

validation:
  anchors: warn
  absolute_links: warn
  unrecognized_links: warn

plugins: [search]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default, primary: blue grey }
    - { media: "(prefers-color-scheme: dark)", scheme: slate, primary: blue grey }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

nav:
  - Overview: index.md
  - Tutorials:
      - Port a CUDA file: tutorials/port.md
      - Build a CUDA project for AMD: tutorials/project.md
      - Write a fused kernel: tutorials/kernel.md
      - Ship a wheel: tutorials/wheel.md
      - Coming from Triton: from-triton.md
      - Coming from hipify: from-hipify.md
  - Writing kernels:
      - language.md
      - calling.md
      - pytorch.md
      - library.md
      - check.md
      - speed.md
      - tuning.md
      - triton.md
      - performance.md
  - Porting CUDA:
      - exec.md
      - translate.md
      - hip-compatibility.md
      - census.md
      - translate-sycl.md
      - lifting.md
      - llm.md
      - cpu-executor.md
  - Shipping:
      - shipping.md
      - ci.md
  - Chips and tools:
      - toolchains.md
      - chips.md
      - profiles.md
      - files.md
  - Reference:
      - reference/cli.md
      - reference/api.md
      - reference/library.md
      - reference/diagnostics.md
      - support.md
      - changelog.md
  - Contributing:
      - contributing/testing.md
      - contributing/benchmarks.md
      - contributing/compiler.md
      - contributing/gradients.md
      - contributing/targets.md
      - contributing/tensor-cores.md
      - contributing/checker.md
      - contributing/frontend.md
      - contributing/llm.md
      - contributing/extending.md
      - contributing/evidence.md
