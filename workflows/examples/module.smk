module hicbalance:
    snakefile:
        "../Snakefile"
    config:
        config["hicbalance"]


use rule * from hicbalance as hicbalance_*


rule all:
    input:
        rules.hicbalance_all.input,
    default_target: True
