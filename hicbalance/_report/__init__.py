"""The HTML report and its plots, the JSON summary, and the content for MultiQC."""
