# hicbalance is on no package index. hicbalance.post-deploy.sh installs it from its source.
channels:
  - conda-forge
dependencies:
  - python=3.12
  - pip
  - pip:
      - multiqc>=1.25
