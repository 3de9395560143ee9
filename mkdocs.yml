site_name: hicbalance
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another host.
extra_css: [site.css]
use_directory_urls: false  # So that the site also reads from a folder.
hooks: [scripts/site_pages.py]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: README.md
  - Tutorial: tutorial.md
  - Guides:
      - convert.md
      - kinds-of-maps.md
      - troubleshooting.md
      - samples.md
      - single-cells.md
      - quality.md
      - juicer.md
      - hicpro.md
      - from-cooler.md
      - python.md
      - report.md
      - workflow.md
      - large-maps.md
  - Reference:
      - commands.md
      - functions.md
      - rules.md
      - outputs.md
      - safety.md
  - The method:
      - shallow-maps.md
      - solver.md
      - performance.md
      - beyond-hic.md
  - Changelog: CHANGELOG.md
  - Contributing: CONTRIBUTING.md
