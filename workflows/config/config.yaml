# Paths are relative to the folder that Snakemake runs in.
samples: workflows/config/samples.tsv

# These hold for every sample whose cell in the sheet is empty.
# schemas/config.schema.yaml lists the other settings.
resolutions: [100kb, 500kb]
write_hic: false
threads: 2
mem_mb: 2000
