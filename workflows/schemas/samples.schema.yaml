$schema: https://json-schema.org/draft/2020-12/schema
description: >-
  One row of the sample sheet. Its other columns are those of config.schema.yaml.
  Rows with one sample name are summed.
type: object
required: [sample, path]
properties:
  # Snakemake takes {x} in a path for a wildcard, and <x> for a variable.
  sample:
    type: string
    pattern: '^(?!\.)(?!.*::)[^/\\{}<>\x00-\x1f]{1,200}$'
    description: 'a file name with no leading dot, and none of / \ { } < > ::'
  path:
    type: string
    pattern: '^[^{}<>\x00-\x1f]+$'
    description: a file, or file::group, with none of { } < > in its path
  bins: {type: string, description: The _abs.bed file of a HiC-Pro matrix.}
  base_uri: {type: string, description: The same map at another resolution.}
  group: {type: string, description: The samples of one group are compared, and may be balanced together.}
  condition: {type: string, description: The samples of one condition are replicates.}
