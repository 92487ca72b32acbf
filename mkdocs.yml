site_name: netsim
site_description: A network emulator for sites that learn one sparse dictionary without pooling data
site_dir: build/manual
strict: true
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
exclude_docs: |
  *.py
  __pycache__

theme:
  variant: classic
  font: false  # nothing comes from the network
  icon: {logo: material/graph-outline}
  palette: {primary: blue grey, accent: deep orange}
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
extra_css: [reference/style.css]
extra: {polyfills: [reference/iframe-worker.js]}  # or `offline` fetches one from the network

markdown_extensions:
  - def_list
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - offline
  - macros:
      module_name: docs/reference/generate
      on_error_fail: true
      on_undefined: strict
      render_by_default: false
      force_render_paths: |
        index.md
        upgrading.md
        reference/
      j2_variable_start_string: "<!-- generate:"
      j2_variable_end_string: "-->"
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: auto
            docstring_options: {style_order: [numpy, google]}
            docstring_section_style: list
            heading_level: 3
            inherited_members: true
            line_length: 76
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Begin:
      - start.md
      - scenarios.md
      - results.md
      - upgrading.md
  - Learn from your data:
      - own-data.md
      - formats.md
      - using.md
      - joining.md
      - subspaces.md
      - fewest-bytes.md
  - Compare methods:
      - methods.md
      - models.md
      - sweeps.md
      - time-to-accuracy.md
      - algorithms.md
  - Model a network:
      - own-networks.md
      - network.md
      - radio.md
  - Break things:
      - faults.md
      - testing.md
  - Keep data private:
      - leaks-and-liars.md
      - private-ksvd.md
      - privacy.md
  - Deploy:
      - real-sites.md
      - cluster.md
  - Write an algorithm:
      - tutorial.md
      - add-a-model.md
      - own-models.md
      - protocols.md
  - Measured results:
      - measurements.md
      - paper.md
      - performance.md
  - Reference:
      - reference/commands.md
      - reference/scenario.md
      - reference/results.md
      - reference/python.md
  - Work on netsim:
      - design.md
      - contributing.md
