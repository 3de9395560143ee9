rule balance:
    input:
        "maps/{sample}.mcool",
    output:
        "results/{sample}.mcool",
    log:
        "logs/balance/{sample}.log",
    threads: 4
    resources:
        mem_mb=4000,
    shell:
        "hicbalance cool {input:q} -o {output:q}"
        " -p {threads} --memory {resources.mem_mib}M > {log:q} 2>&1"
