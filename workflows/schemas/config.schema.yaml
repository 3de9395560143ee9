$schema: https://json-schema.org/draft/2020-12/schema
description: The config. Every key but samples may also be a column of the sample sheet.
type: object
required: [samples]
additionalProperties: false
properties:
  samples: {type: string, description: The sample sheet.}
  resolutions:
    type: array
    items: {type: [integer, string], minimum: 1, pattern: '^(4[Dd][Nn]|([1-9][0-9]*)?[BbNn])$'}
    description: a bin size in bp, or a progression such as 10000N
  field: {type: array, items: {type: string}, description: The pixel columns that zoomify sums.}
  threads: {type: integer, minimum: 1, default: 4}
  mem_mb: {type: integer, minimum: 500, default: 4000}
  write_hic: {type: boolean, description: Also write SAMPLE.hic.}
  hic_version: {type: integer, minimum: 8, maximum: 9}
  assembly: {type: string, pattern: '^[ -~]{1,200}$', description: a name in ASCII such as hg38}

  # For contact lists.
  chromsizes: {type: string, description: The contigs and their sizes.}
  format:
    type: string
    enum: [pairs, validpairs, juicer-long, juicer-medium, juicer-short, juicer-scored,
      juicer-extra-short, fithic, bg2, bedpe, columns]
  columns: {type: array, items: {type: integer, minimum: 1}, minItems: 4, maxItems: 5}
  zero_based: {type: boolean}
  min_mapq: {type: integer, minimum: 0}
  keep: {type: array, items: {type: string, enum: [duplicate, same-fragment]}}

  # For groups, as in `hicbalance match`.
  match_depth: {type: boolean, description: Thin a group's samples to one depth.}
  match_contacts: {type: integer, minimum: 1}
  match_seed: {type: integer, minimum: 0}

  # The options of `hicbalance cool`, which has their defaults.
  preset: {type: string, enum: [cooler, juicer, hicpro]}
  method: {type: string, enum: [auto, exact, shrink, vc, vc-sqrt]}
  shrink_strength: {type: number, minimum: 0.001, maximum: 1.0e+9}
  scale: {type: string, enum: [unit, counts]}
  shared_mask: {type: boolean}
  pooled: {type: boolean}
  prior: {type: string, word: pooled}  # The word may be in any letter case.
  cis_only: {type: boolean}
  trans_only: {type: boolean}
  ignore_diags: {type: integer, minimum: 0}
  ignore_dist: {type: integer, minimum: 0}
  min_nnz: {type: integer, minimum: 0}
  min_count: {type: number, minimum: 0}
  min_percentile: {type: number, minimum: 0, maximum: 99}
  mad_max: {type: number, minimum: 0}
  mad_high: {type: number, minimum: 0}
  blacklist: {type: string}
  include: {type: string}
  chroms: {type: array, items: {type: string}}
  targets: {type: string}
  targets_column: {type: string}
  rtol: {type: number, minimum: 1.0e-14, maximum: 0.5}
  tol: {type: number, minimum: 0}
  max_iters: {type: integer, minimum: 0}
