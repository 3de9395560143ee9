# Written by hicbalance's scripts/write_schema.py. Do not edit it.
# `hicbalance convert --help` and `hicbalance match --help` explain the flags.
$schema: https://json-schema.org/draft/2020-12/schema
description: The config. Every key but samples may also be a column of the sheet.
type: object
required: [samples]
additionalProperties: false
properties:
  samples: {description: The path of the sample sheet., type: string}
  resolutions:
    description: As --resolutions.
    type: array
    items:
      type: [integer, string]
      minimum: 1
  field:
    description: As --field.
    type: array
    items: {type: string}
  mem_mb: {description: 'The memory of each job, in MB.', type: integer, minimum: 500, default: 4000}
  write_hic: {description: Also write SAMPLE.hic., type: boolean}
  match_depth: {description: Downsample a group's samples to one depth., type: boolean}
  threads: {description: As --nproc., type: integer, minimum: 1, maximum: 4096, default: 4}
  match_contacts: {description: As --contacts., type: integer, minimum: 1, maximum: 1.0e+18}
  match_seed: {description: As --seed., type: integer, minimum: 0, maximum: 1.0e+18}
  hic_version: {description: As --hic-version., type: integer, minimum: 8, maximum: 9}
  assembly: {description: a name in ASCII such as hg38, type: string, pattern: '^[ -~]{1,200}$'}
  chromsizes: {description: As --chromsizes., type: string}
  format:
    description: As --format.
    type: string
    enum: [pairs, validpairs, juicer-long, juicer-medium, juicer-short, juicer-scored, juicer-extra-short,
      fithic, bg2, bedpe, columns]
  columns:
    description: As --columns.
    type: array
    items: {type: integer, minimum: 1}
    minItems: 4
    maxItems: 5
  zero_based: {description: As --zero-based., type: boolean}
  min_mapq: {description: As --min-mapq., type: integer, minimum: 0, maximum: 1.0e+18}
  keep:
    description: As --keep.
    type: array
    items:
      type: string
      enum: [duplicate, same-fragment]
  preset:
    description: As --preset.
    type: string
    enum: [cooler, juicer, hicpro]
    meanings:
      cooler: {method: exact}
      juicer: {method: exact, cis_only: true, ignore_diags: 0, min_nnz: 0, mad_max: 0}
      hicpro: {method: exact, ignore_diags: 0, min_nnz: 0, mad_max: 0, min_percentile: 2}
  method:
    description: As --method.
    type: string
    enum: [auto, exact, shrink, vc, vc-sqrt]
  shrink_strength: {description: As --shrink-strength., type: number, minimum: 0.001, maximum: 1000000000.0}
  scale:
    description: As --scale.
    type: string
    enum: [unit, counts]
  shared_mask: {description: As --shared-mask., type: boolean}
  pooled: {description: As --pooled., type: boolean}
  prior: {description: As --prior., type: string, word: pooled}
  cis_only: {description: As --cis-only., type: boolean}
  trans_only: {description: As --trans-only., type: boolean}
  ignore_diags: {description: As --ignore-diags., type: integer, minimum: 0, maximum: 1.0e+18}
  ignore_dist: {description: As --ignore-dist., type: integer, minimum: 0, maximum: 1.0e+18}
  min_nnz: {description: As --min-nnz., type: integer, minimum: 0, maximum: 1.0e+18}
  min_count: {description: As --min-count., type: number, minimum: 0, maximum: 1.0e+18}
  min_percentile: {description: As --min-percentile., type: number, minimum: 0, maximum: 99}
  mad_max: {description: As --mad-max., type: number, minimum: 0, maximum: 1.0e+18}
  mad_high: {description: As --mad-high., type: number, minimum: 0, maximum: 1.0e+18}
  blacklist:
    description: As --blacklist.
    type: [string, array]
  include:
    description: As --include.
    type: [string, array]
  chroms:
    description: As --chroms.
    type: array
    items: {type: string}
  targets: {description: As --targets., type: string}
  targets_column: {description: As --targets-column., type: string}
  rtol: {description: As --rtol., type: number, minimum: 1.0e-14, maximum: 0.5}
  tol: {description: As --tol., type: number, minimum: 0, maximum: 1.0e+18}
  max_iters: {description: As --max-iters., type: integer, minimum: 0, maximum: 1.0e+18}
