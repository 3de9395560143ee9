module hicbalance:
    snakefile:
        "../Snakefile"
    config:
        config["hicbalance"]


use rule * from hicbalance as hicbalance_*


onsuccess:
    hicbalance.show_warnings()


onerror:
    hicbalance.report_failures()


rule all:
    input:
        rules.hicbalance_all.input,
    default_target: True
